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

const nginxConfig = `daemon off; pid /tmp/pid; worker_processes auto; events { worker_connections 8192; }
http {
	access_log off; keepalive_requests 1000000; client_max_body_size 0;
	client_body_temp_path /tmp; proxy_temp_path /tmp; fastcgi_temp_path /tmp; uwsgi_temp_path /tmp; scgi_temp_path /tmp;
	proxy_http_version 1.1; proxy_set_header Connection ""; proxy_request_buffering off; proxy_max_temp_file_size 0;
	%s
	server { listen %s backlog=4096; %s }
}`

func startNginx(b *testing.B, targets replicas) (url string) {
	var upstreams, locations strings.Builder
	for name, addresses := range targets {
		fmt.Fprintf(&upstreams, "upstream %s { server %s; keepalive 1024; keepalive_requests 1000000; }\n", name, strings.Join(addresses, "; server "))
		fmt.Fprintf(&locations, "location /function/%s/ { proxy_pass http://%[1]s/; }\n", name)
	}
	process, port := cluster.NewProgram(b, "/usr/sbin/nginx", "-e", "stderr", "-c", "/nginx.conf"), cluster.FreePort()
	copyProgram(b, process, "/usr/sbin/nginx")
	process.WriteFile(b, "/nginx.conf", fmt.Sprintf(nginxConfig, &upstreams, port, &locations))
	process.Launch(b)
	return "http://" + process.Address(b) + ":" + port
}

// contest is the three proxies in front of the same replicas.
type contest struct {
	wrk                   wrk
	ours, baseline, nginx string
	targets               replicas
}

func newContest(b *testing.B, provider *harness.Provider, targets replicas) contest {
	c := contest{ours: provider.InnerURL(b), baseline: startBaseline(b, targets), nginx: startNginx(b, targets), targets: targets, wrk: startWrk(b)}
	row("Calls a second (p99)", "faas-caravan", "baseline", "nginx", "direct", "ours / baseline")
	return c
}

// run spreads the calls over every function. Direct calls go to one replica.
func (c contest) run(b *testing.B, title string, connections, rounds int, request func(prefix string) string) {
	var proxied []string
	direct := side{requests: []string{request("")}}
	for name, addresses := range c.targets {
		proxied, direct.url = append(proxied, request("/function/"+name)), "http://"+addresses[0]
	}
	s := c.wrk.race(b, connections, rounds, side{c.ours, proxied}, side{c.baseline, proxied}, side{c.nginx, proxied}, direct)
	row(title, s[0].String(), s[1].String(), s[2].String(), s[3].String(), ratio(s[0].rate, s[1].rate))
}

func tiny(prefix string) string { return get(prefix + "/ok") }

func BenchmarkCallsTiny(b *testing.B) {
	provider, installation := startProvider(b)
	fn := deployMany(b, provider.Client, 1, cluster.On(cluster.Main))[0]
	c := newContest(b, provider, findReplicas(b, installation, fn))
	c.run(b, "Tiny replies, 32 connections", 32, 5, tiny)

	through := func(url, scaleFromZero string) side {
		gateway := cluster.StartGateway(b, url, "scale_from_zero="+scaleFromZero)
		return side{"http://" + gateway.Address(b) + ":8080", []string{tiny("/function/" + fn.Name)}}
	}
	s := c.wrk.race(b, 32, 5, through(c.ours, "false"), through(c.baseline, "true"))
	row("The same through the gateway", s[0].String(), s[1].String(), "", "", ratio(s[0].rate, s[1].rate))
}

func BenchmarkCallsOfOtherShapes(b *testing.B) {
	provider, installation := startProvider(b)
	fn := deployMany(b, provider.Client, 1, cluster.On(cluster.Main))[0]
	c := newContest(b, provider, findReplicas(b, installation, fn))
	c.run(b, "1 connection", 1, 3, tiny)
	c.run(b, "1,000 connections", 1000, 3, tiny)
	for _, body := range []struct {
		name string
		size int
	}{{"1 KiB", 1 << 10}, {"1 MiB", 1 << 20}} {
		for _, chunked := range []bool{false, true} {
			c.run(b, fmt.Sprintf("%s each way, chunked=%t", body.name, chunked), 32, 3, func(prefix string) string {
				return post(fmt.Sprintf("%s/bytes?n=%d&chunked=%t", prefix, body.size, chunked), body.size, chunked)
			})
		}
	}
}

func BenchmarkCallsOverManyReplicas(b *testing.B) {
	for _, shape := range []struct{ functions, replicas int }{{1, 20}, {100, 1}} {
		title := fmt.Sprintf("%d functions of %d replicas", shape.functions, shape.replicas)
		b.Run(title, func(b *testing.B) {
			provider, installation := startProvider(b)
			functions := deployMany(b, provider.Client, shape.functions, harness.Replicas(shape.replicas), harness.Requests("", "5m"))
			newContest(b, provider, findReplicas(b, installation, functions...)).run(b, title, 32, 3, tiny)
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
