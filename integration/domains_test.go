//go:build integration

package integration

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/internal/testcert"
)

func onDomains(domains string) harness.Option {
	return harness.Annotation("com.openfaas.domains", domains)
}

// site is a provider with its public ports.
type site struct {
	*harness.Provider
	plain, secure string
}

func newSite() *site { return &site{plain: cluster.FreePort(), secure: cluster.FreePort()} }

// prepare makes the provider, which orders from Pebble, without starting it.
func (s *site) prepare(t *testing.T, installation string, pebble *harness.Pebble, settings ...string) {
	s.Provider = cluster.NewProvider(t, installation, append(settings, "public_port="+s.plain, "public_tls_port="+s.secure,
		"acme_email=ops@example.test", "acme_directory="+pebble.Directory, "acme_ca_file=/ca.pem")...)
	s.WriteFile(t, "/ca.pem", pebble.CAFile)
}

// certificate returns the one that a host is served with, if it leads to the roots.
func (s *site) certificate(host string, roots *x509.CertPool) (*x509.Certificate, error) {
	conn, err := tls.DialWithDialer(&net.Dialer{Timeout: harness.Patience}, "tcp", cluster.Main.Address+":"+s.secure, &tls.Config{ServerName: host, RootCAs: roots})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ConnectionState().PeerCertificates[0], nil
}

// awaitCertificate waits until all serve the same one, and that is not the earlier one.
func awaitCertificate(t *testing.T, host string, roots *x509.CertPool, earlier *x509.Certificate, sites ...*site) (common *x509.Certificate) {
	t.Helper()
	harness.Eventually(t, harness.Patience, "a new certificate for "+host, func() error {
		for i, s := range sites {
			served, err := s.certificate(host, roots)
			if err != nil || served.Equal(earlier) || i > 0 && !served.Equal(common) {
				return errors.Join(err, errors.New("a provider does not have it"))
			}
			common = served
		}
		return nil
	})
	return common
}

func TestPublicPortServesDeclaredDomainsAndNothingElse(t *testing.T) {
	t.Parallel()
	installation, port := cluster.NewInstallation(t), cluster.FreePort()
	public, other := cluster.StartProvider(t, installation, "public_port="+port), cluster.StartProvider(t, installation)
	api := other.Deploy(t, onDomains("Example.test/api"), harness.SleepsAfter("1h"), harness.Abrupt).Via(public.Client)
	private := other.Deploy(t, onDomains("example.test/private"), harness.Annotation("com.openfaas.private", "true"), harness.Abrupt).Via(public.Client)
	api.WaitSettled(t)
	private.WaitSettled(t)
	api.Scale(t, 0)
	api.WaitAsleep(t)

	visitor := cluster.Visitor(port, nil)
	for target, want := range map[string]int{
		"example.test/system/functions": 404, "example.test/healthz": 404, "example.test/metrics": 404, "example.test/apix": 404, "other.test/api": 404,
		"example.test" + api.Path("/"): 404, "example.test/async-function/" + api.Name: 404, "example.test/api/../system/functions": 400, "example.test/private": 401,
	} {
		request := visitor.NewRequest(t, http.MethodGet, "http://"+target, nil)
		request.SetBasicAuth(harness.User, cluster.Password)
		visitor.Send(t, request).Want(t, want)
	}
	request := visitor.NewRequest(t, http.MethodPost, "http://EXAMPLE.test.:81/api/echo/a%2Fb?q=1", strings.NewReader("wake up"))
	request.Header = http.Header{"X-Forwarded-For": {"192.0.2.1"}, "X-Caravan-Async": {"true"}}
	got := harness.Decode[reply.Echo](t, visitor.Send(t, request).Want(t, http.StatusOK))
	if got.RawPath != "/echo/a%2Fb" || got.RawQuery != "q=1" || string(got.Body) != "wake up" ||
		got.Header.Get("X-Forwarded-For") == "192.0.2.1" || got.Header.Get("X-Forwarded-Proto") != "http" {
		t.Errorf("the function got %+v", got)
	}
	if out := harness.Run(t, public.Command(t, "status")).Stdout; !regexp.MustCompile(`example.test/api +` + api.Name + ` +served without TLS`).MatchString(out) {
		t.Errorf("status printed:\n%s", out)
	}

	api.Delete(t)
	visitor.Get(t, "http://example.test/api").Want(t, http.StatusNotFound)
}

func TestOfTwoNamespacesThatRaceForADomainOneGetsIt(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	providers := map[string]*harness.Provider{"red": cluster.StartProvider(t, installation), "blue": cluster.StartProvider(t, installation)}
	for namespace, p := range providers {
		must.Value(p.SDK.CreateNamespace(t.Context(), types.FunctionNamespace{Name: namespace}))
	}
	for round := range 4 {
		var deploys sync.WaitGroup
		statuses := make(chan int, len(providers))
		for namespace, p := range providers {
			fn := p.NewFunction(t, harness.Namespace(namespace), harness.Constraints("zone=nowhere"), onDomains(fmt.Sprintf("round%d.test/%s", round, namespace)))
			deploys.Go(func() {
				status, _ := p.SDK.Deploy(t.Context(), fn.Spec)
				statuses <- status
			})
		}
		deploys.Wait()
		if a, b := <-statuses, <-statuses; min(a, b) != http.StatusAccepted || max(a, b) != http.StatusConflict {
			t.Errorf("the deploys got %d and %d", a, b)
		}
	}
}

// startPair starts two providers, of which Pebble reaches only the answerer, and by one kind of challenge. Since that
// one has its own certificate for split.test, a certificate for that host shows that it answered for the other.
func startPair(t *testing.T, lifetime time.Duration, overTLS bool) (orderer, answerer *site, pebble *harness.Pebble) {
	installation, orderer, answerer := cluster.NewInstallation(t), newSite(), newSite()
	options := harness.PebbleOptions{Hosts: []string{"shop.test", "split.test"}, HTTPPort: answerer.plain, TLSPort: cluster.FreePort(), Lifetime: lifetime}
	if overTLS {
		options.HTTPPort, options.TLSPort = cluster.FreePort(), answerer.secure
	}
	pebble = cluster.StartPebble(t, options)
	orderer.prepare(t, installation, pebble)
	answerer.prepare(t, installation, pebble, "public_cert_dir=/own")
	own := testcert.New(t, time.Hour, "split.test")
	answerer.WriteFile(t, "/own/split.pem", string(own.Certificate)+string(own.Key))
	answerer.Start(t)
	orderer.Start(t)
	return orderer, answerer, pebble
}

func TestTwoProvidersRenewACertificateAndFailNoCall(t *testing.T) {
	t.Parallel()
	orderer, answerer, pebble := startPair(t, 24*time.Second, false)
	orderer.Deploy(t, onDomains("shop.test, split.test"), harness.Replicas(1), harness.Abrupt)
	first := awaitCertificate(t, "shop.test", pebble.Roots, nil, orderer, answerer)
	split := awaitCertificate(t, "split.test", pebble.Roots, nil, orderer)

	redirect := cluster.Visitor(orderer.plain, nil).Get(t, "http://shop.test/a?b").Want(t, http.StatusPermanentRedirect)
	if got := redirect.Header.Get("Location"); got != "https://shop.test/a?b" {
		t.Errorf("plain HTTP leads to %s", got)
	}
	replacement := testcert.New(t, time.Hour, "split.test")
	answerer.WriteFile(t, "/own/split.pem", string(replacement.Certificate)+string(replacement.Key))

	harness.Eventually(t, harness.Patience, "the renewal", func() error {
		for _, s := range []*site{orderer, answerer} {
			got := harness.Decode[reply.Echo](t, cluster.Visitor(s.secure, pebble.Roots).Get(t, "https://shop.test/echo").Want(t, http.StatusOK))
			if proto := got.Header.Get("X-Forwarded-Proto"); proto != "https" {
				t.Fatalf("X-Forwarded-Proto is %q", proto)
			}
		}
		if time.Now().Before(first.NotAfter) {
			return errors.New("the first certificate has not expired")
		}
		return nil
	})
	awaitCertificate(t, "split.test", pebble.Roots, split, orderer)
	awaitCertificate(t, "split.test", testcert.Roots(replacement), nil, answerer)
}

func TestCertificatesOutliveProvidersThePasswordAndTheAuthority(t *testing.T) {
	t.Parallel()
	orderer, answerer, pebble := startPair(t, time.Hour, true)
	fn := orderer.Deploy(t, onDomains("shop.test, split.test, "+harness.RefusedHost), harness.Replicas(1), harness.Abrupt)
	first := awaitCertificate(t, "shop.test", pebble.Roots, nil, orderer, answerer)
	awaitCertificate(t, "split.test", pebble.Roots, nil, orderer)
	if _, err := answerer.certificate("undeclared.test", pebble.Roots); err == nil {
		t.Error("an undeclared host has a certificate")
	}
	fn.Via(answerer.Client).WaitFor(t, "the refusal", func(s harness.Status) bool {
		return strings.Contains(s.Domains[0].Certificate.Error, "the authority refused") && s.Domains[1].Certificate.Expires.Equal(first.NotAfter)
	})
	if out := harness.Run(t, answerer.Command(t, "status", fn.Name)).Stdout; !strings.Contains(out, "refused.test: no certificate: the authority refused") ||
		!strings.Contains(out, "shop.test: certificate until "+first.NotAfter.Format(time.RFC3339)) {
		t.Errorf("status printed:\n%s", out)
	}
	queries := shippedQueries(t)
	metricOf := func(alert string) string { return regexp.MustCompile(`faas_caravan_\w+`).FindString(queries[alert]) }
	if answerer.MustMetric(t, metricOf("CertificateExpiring"), `domain="shop.test"`) != float64(first.NotAfter.Unix()) ||
		answerer.MustMetric(t, metricOf("CertificateFailing")) != 1 {
		t.Error("the alerts' metrics do not show the expiry, and the one failure")
	}
	if issued := strings.Count(pebble.Logs(), "Issued certificate"); issued != 2 {
		t.Errorf("%d certificates were issued for two hosts", issued)
	}

	answerer.Stop(t)
	answerer.WriteFile(t, "/login/basic-auth-password", "another password")
	answerer.Start(t)
	awaitCertificate(t, "shop.test", pebble.Roots, first, answerer)

	pebble.Kill(t)
	answerer.Stop(t)
	orderer.Kill(t)
	orderer.Start(t)
	if served, err := orderer.certificate("shop.test", pebble.Roots); err != nil || !served.Equal(first) {
		t.Errorf("after a restart the certificate is not the stored one: %v", err)
	}
}
