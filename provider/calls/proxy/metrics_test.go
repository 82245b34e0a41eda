package proxy

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

func scrape(t *testing.T, proxy *Proxy) string {
	registry := prometheus.NewPedanticRegistry()
	must.OK(t, registry.Register(proxy))
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/", nil))
	return page.Body.String()
}

func TestMetrics(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, Events{})
	equal(t, testutil.CollectAndCount(r.proxy), 0)
	left, served := r.send("GET /function/fn HTTP/1.1\r\nHost: h\r\n\r\n"), r.getLater("")
	r.awaitLoad(0, 2)
	const labels = `{function="fn",namespace="openfaas-fn"`
	shows := func(lines ...string) {
		t.Helper()
		text := scrape(t, r.proxy)
		for _, line := range lines {
			if !strings.Contains(text, "faas_caravan_"+line+"\n") {
				t.Fatalf("no %s in\n%s", line, text)
			}
		}
	}
	shows("calls_held"+labels+"} 2", "calls_in_flight"+labels+"} 0")
	must.OK(t, left.Close())
	r.awaitLoad(0, 1)
	r.route(replicaOf(t, "a", say("hi")))
	receive(t, served).want(t, 200, "hi")
	r.get("").want(t, 200, "hi")
	shows(`calls_total{code="200",`+labels[1:]+"} 2", `calls_total{code="499",`+labels[1:]+"} 1",
		"call_duration_seconds_bucket"+labels+`,le="60"} 3`, "cold_start_seconds_count"+labels+"} 1")
	r.Close()
	equal(t, testutil.CollectAndCount(r.proxy), 0)
	r.get("").want(t, 404, "fn: no such function\n")
}
