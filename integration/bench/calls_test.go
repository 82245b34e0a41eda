//go:build bench

package bench

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// rounds is how many turns each proxy has.
	rounds = 5
	// manySeconds is a turn on 1,000 connections. A shorter one would mostly time their opening.
	manySeconds = 3
)

// replicas holds each function's addresses, by name.
type replicas map[string][]string

func findReplicas(b *testing.B, installation string, functions ...*harness.Function) replicas {
	driver, found := cluster.Driver(b, installation), replicas{}
	for _, fn := range functions {
		workloads, err := driver.ListWorkloads(b.Context(), record.Owner(spec.ID{Name: fn.Name, Namespace: fn.Namespace}))
		must.OK(b, err)
		for _, replica := range workloads[0].Replicas {
			found[fn.Name] = append(found[fn.Name], replica.Addr.String())
		}
	}
	return found
}

func startBaseline(b *testing.B, targets replicas) (url string) {
	binary, port := filepath.Join(b.TempDir(), "baseline"), cluster.FreePort()
	build := exec.Command("go", "build", "-tags", "bench", "-o", binary, "./baseline")
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must.OK(b, build.Run())
	command := []string{"/baseline", port}
	for name, addresses := range targets {
		command = append(command, name+"="+strings.Join(addresses, ","))
	}
	process := cluster.NewProgram(b, command...)
	content, err := os.ReadFile(binary)
	must.OK(b, err)
	process.WriteFile(b, command[0], string(content))
	process.Launch(b)
	return "http://" + process.Address(b) + ":" + port
}

// contest is the three proxies in front of the same replicas.
type contest struct {
	wrk            wrk
	ours, baseline string
	nginx          nginx
	targets        replicas
}

func newContest(b *testing.B, provider *harness.Provider, targets replicas) contest {
	c := contest{ours: provider.InnerURL(b), baseline: startBaseline(b, targets), nginx: startNginx(b, targets, ""), targets: targets, wrk: startWrk(b).brief()}
	row("Calls a second (p99)", "faas-caravan", "nginx", "Baseline", "Direct", "÷ nginx", "÷ baseline")
	return c
}

// run spreads the calls over every function. Direct calls go to one replica.
func (c contest) run(b *testing.B, title string, connections int, request func(prefix string) string) {
	var proxied []string
	direct := side{requests: []string{request("")}}
	for name, addresses := range c.targets {
		proxied, direct.url = append(proxied, request("/function/"+name)), "http://"+addresses[0]
	}
	s := c.wrk.race(b, connections, rounds, side{c.ours, proxied}, side{c.nginx.plain, proxied}, side{c.baseline, proxied})
	row(title, s[0].String(), s[1].String(), s[2].String(), c.wrk.run(b, connections, direct).String(), ratio(s[0].rate, s[1].rate), ratio(s[0].rate, s[2].rate))
}

func tiny(prefix string) string { return get(prefix + "/ok") }

func eachWay(size int, chunked bool) func(prefix string) string {
	return func(prefix string) string {
		return post(fmt.Sprintf("%s/bytes?n=%d&chunked=%t", prefix, size, chunked), size, chunked)
	}
}

func BenchmarkCallsTiny(b *testing.B) {
	provider, installation := startProvider(b)
	fn := deployMany(b, provider.Client, 1, cluster.On(cluster.Main))[0]
	newContest(b, provider, findReplicas(b, installation, fn)).run(b, "Tiny replies", 32, tiny)
}

func BenchmarkCallsThroughTheGateway(b *testing.B) {
	provider, installation := startProvider(b)
	fn := deployMany(b, provider.Client, 1, cluster.On(cluster.Main))[0]
	gateway := func(url, scaleFromZero string) string {
		return "http://" + cluster.StartGateway(b, url, "scale_from_zero="+scaleFromZero).Address(b) + ":8080"
	}
	standalone, load := provider.InnerURL(b), startWrk(b).brief()
	ours, baseline := gateway(standalone, "false"), gateway(startBaseline(b, findReplicas(b, installation, fn)), "true")
	requests := []string{tiny("/function/" + fn.Name)}
	s := load.race(b, 32, rounds, side{standalone, requests}, side{ours, requests}, side{baseline, requests})
	row("Calls a second (p99)", "faas-caravan", "The gateway and the baseline", "Ratio")
	row("Standalone", s[0].String(), s[2].String(), ratio(s[0].rate, s[2].rate))
	row("Behind the gateway", s[1].String(), s[2].String(), ratio(s[1].rate, s[2].rate))
}

func BenchmarkCallsOfOtherShapes(b *testing.B) {
	provider, installation := startProvider(b)
	fn := deployMany(b, provider.Client, 1, cluster.On(cluster.Main))[0]
	c := newContest(b, provider, findReplicas(b, installation, fn))
	c.run(b, "1 connection", 1, tiny)
	c.run(b, "1 KiB each way", 32, eachWay(1<<10, false))
	c.run(b, "1 KiB each way, chunked", 32, eachWay(1<<10, true))
	c.run(b, "1 MiB each way", 32, eachWay(1<<20, false))
	c.run(b, "1 MiB each way, chunked", 32, eachWay(1<<20, true))
	c.wrk.seconds = manySeconds
	c.run(b, "1,000 connections", 1000, tiny)
}

// The baseline has no TLS, tokens or domains.
func BenchmarkCallsWithTLSTokenOrDomain(b *testing.B) {
	waitUntilQuiet(b)
	installation, publicPort := cluster.NewInstallation(b), cluster.FreePort()
	provider := cluster.StartProvider(b, installation, "pin_images=false", "public_port="+publicPort)
	open := deployMany(b, provider.Client, 1, cluster.On(cluster.Main), harness.Annotation("com.openfaas.domains", domain))[0]
	private := deployMany(b, provider.Client, 1, cluster.On(cluster.Main), harness.Annotation("com.openfaas.private", "true"))[0]
	made := harness.Run(b, provider.Command(b, "token", "create", "bench", "--role", "invoke"))
	if made.Code != 0 {
		b.Fatalf("token create: %+v", made)
	}
	secret := strings.TrimSpace(made.Stdout)
	_, secure := startSecureProvider(b, installation)
	mark, guarded := startNginx(b, findReplicas(b, installation, open), ""), startNginx(b, findReplicas(b, installation, private), secret)

	load := startWrk(b).brief()
	run := func(title, ours, theirs, request string) {
		s := load.race(b, 32, rounds, side{ours, []string{request}}, side{theirs, []string{request}})
		row(title, s[0].String(), s[1].String(), "", "", ratio(s[0].rate, s[1].rate), "")
	}
	run("TLS", secure, mark.secure, tiny("/function/"+open.Name))
	run("A private function, with a token", provider.InnerURL(b), guarded.plain, get("/function/"+private.Name+"/ok", "Authorization: Bearer "+secret))
	run("A domain", "http://"+provider.Address(b)+":"+publicPort, mark.public, tiny(""))
}

func startSecureProvider(b *testing.B, installation string) (provider *harness.Provider, url string) {
	provider = cluster.NewProvider(b, installation, "pin_images=false", "tls_cert_file=/tls.pem", "tls_key_file=/tls.pem")
	provider.WriteFile(b, "/tls.pem", certificateAndKey(b))
	provider.Start(b)
	return provider, strings.Replace(provider.InnerURL(b), "http:", "https:", 1)
}

func BenchmarkCallsOverManyReplicas(b *testing.B) {
	for _, shape := range []struct {
		title               string
		functions, replicas int
	}{{"20 replicas", 1, 20}, {"100 functions", 100, 1}} {
		b.Run(shape.title, func(b *testing.B) {
			provider, installation := startProvider(b)
			functions := deployMany(b, provider.Client, shape.functions, harness.Replicas(shape.replicas), harness.Requests("", "5m"), harness.Abrupt)
			newContest(b, provider, findReplicas(b, installation, functions...)).run(b, shape.title, 32, tiny)
		})
	}
}

func BenchmarkGibibyteEachWay(b *testing.B) {
	provider, _ := startProvider(b)
	fn := deployMany(b, provider.Client, 1)[0]
	resident := func() float64 { return provider.MustMetric(b, "process_resident_memory_bytes") / (1 << 20) }
	before, began := resident(), time.Now()
	response, err := provider.HTTP.Do(provider.NewRequest(b, http.MethodPost, fn.Path("/stream"), io.LimitReader(rand.NewChaCha8([32]byte{}), 1<<30)))
	must.OK(b, err)
	defer response.Body.Close()
	peak := before
	for range 16 {
		_, err := io.CopyN(io.Discard, response.Body, 64<<20)
		must.OK(b, err)
		peak = max(peak, resident())
	}
	row("1 GiB each way", ms(time.Since(began)), fmt.Sprintf("%.0f MiB resident before, at most %.0f during", before, peak))
}
