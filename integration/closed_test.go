//go:build integration

package integration

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
)

func TestFunctionReachesOnlyTheOpenRoutes(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t))
	fn := provider.DeployReady(t, harness.Abrupt)
	api, metrics := provider.InnerURL(t), strings.Replace(provider.MetricsURL, cluster.Main.Address, provider.Address(t), 1)
	for address, status := range map[string]int{
		api + "/healthz": 200, api + fn.Path("/"): 200, metrics + "/metrics": 200,
		api + "/system/functions": 401, api + "/healthz/../system/secrets": 401, api + "/debug/pprof/": 404,
		metrics + "/peer/load": 401, metrics + "/system/functions": 404,
	} {
		fn.Call(t, "/fetch?url="+url.QueryEscape(address)).Want(t, status)
	}

	// The host that a request names has no say in where it goes.
	request := provider.NewRequest(t, http.MethodGet, fn.Path("/"), nil)
	request.Host = registry.Address
	provider.Send(t, request).Want(t, http.StatusOK, fn.Containers(t)[0].Config.Hostname)
}

func TestRequestsPastALimitAreRefused(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t))
	fn := provider.DeployReady(t, harness.Abrupt)
	provider.Do(t, http.MethodPost, "/system/functions", strings.Repeat(" ", 2<<20)).Want(t, http.StatusRequestEntityTooLarge, "1 MiB")
	large := provider.NewFunction(t, harness.Env("large", strings.Repeat("x", 40<<10)))
	provider.DoJSON(t, http.MethodPost, "/system/functions", large.Spec).Want(t, http.StatusBadRequest, "limit")
	provider.Do(t, http.MethodPost, "/system/scale-function/"+fn.Name, `{"replicas":1001}`).Want(t, http.StatusBadRequest, "1000")
	provider.Get(t, fn.Path("/?"+strings.Repeat("x", 70<<10))).Want(t, http.StatusRequestHeaderFieldsTooLarge, "64 KiB")

	for range logs.MaxStreams {
		follower, err := provider.HTTP.Do(provider.NewRequest(t, http.MethodGet, fn.LogsPath("&follow=true"), nil))
		must.OK(t, err)
		defer follower.Body.Close()
	}
	provider.Get(t, fn.LogsPath("&follow=true")).Want(t, http.StatusServiceUnavailable, "the limit")
	fn.Call(t, "/").Want(t, http.StatusOK)
}

// certificateOf returns a test server's certificate and key as PEM.
func certificateOf(t *testing.T, server *httptest.Server) (certificate, key []byte) {
	der, err := x509.MarshalPKCS8PrivateKey(server.TLS.Certificates[0].PrivateKey)
	must.OK(t, err)
	return pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: der})
}

func TestTLS(t *testing.T) {
	t.Parallel()
	// The orchestrator's own API, behind mutual TLS.
	address := "http://" + cluster.Control.Address + map[string]string{harness.Swarm: ":2375", harness.Nomad: ":4646"}[cluster.Orchestrator]
	target, err := url.Parse(address)
	must.OK(t, err)
	var requests atomic.Int32
	front := httptest.NewUnstartedServer(&httputil.ReverseProxy{FlushInterval: -1, Rewrite: func(r *httputil.ProxyRequest) {
		requests.Add(1)
		r.SetURL(target)
	}})
	front.TLS = &tls.Config{ClientAuth: tls.RequireAnyClientCert}
	front.StartTLS()
	defer front.Close()
	certificate, key := certificateOf(t, front)

	t.Run("to the orchestrator", func(t *testing.T) {
		dir := t.TempDir()
		for name, content := range map[string][]byte{"ca.pem": certificate, "cert.pem": certificate, "key.pem": key} {
			must.OK(t, os.WriteFile(filepath.Join(dir, name), content, 0o600))
		}
		doctor := cluster.Gateway.Command(t, "doctor", "--orchestrator", cluster.Orchestrator)
		doctor.Env = append(doctor.Env, "DOCKER_HOST=tcp://"+front.Listener.Addr().String(), "DOCKER_TLS_VERIFY=1", "DOCKER_CERT_PATH="+dir,
			"NOMAD_ADDR="+front.URL, "NOMAD_CACERT="+dir+"/ca.pem", "NOMAD_CLIENT_CERT="+dir+"/cert.pem", "NOMAD_CLIENT_KEY="+dir+"/key.pem")
		if exit := harness.Run(t, doctor); exit.Code != 0 || requests.Load() == 0 {
			t.Errorf("after %d requests it ends with %+v", requests.Load(), exit)
		}
	})

	t.Run("on the provider's port", func(t *testing.T) {
		provider := cluster.NewProvider(t, cluster.NewInstallation(t), "tls_cert_file=/login/cert.pem", "tls_key_file=/login/key.pem")
		provider.WriteFile(t, "/login/cert.pem", string(certificate))
		provider.WriteFile(t, "/login/key.pem", string(key))
		provider.Start(t)
		transport := front.Client().Transport.(*http.Transport).Clone()
		transport.TLSClientConfig.ServerName = "example.com"
		provider.URL, provider.HTTP.Transport = strings.Replace(provider.URL, "http:", "https:", 1), transport

		fn := provider.NewFunction(t, harness.Abrupt)
		provider.DoJSON(t, http.MethodPost, "/system/functions", fn.Spec).Want(t, http.StatusAccepted)
		fn.Call(t, "/").Want(t, http.StatusOK)
	})
}
