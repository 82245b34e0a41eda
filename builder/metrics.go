package builder

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// outcome is how a request ended.
type outcome string

const (
	built     outcome = "built"
	unchanged outcome = "unchanged"
	failed    outcome = "failed"
	canceled  outcome = "canceled"
)

// outcomeOf names each status of a refusal.
var outcomeOf = map[int]outcome{
	http.StatusUnauthorized: "unsigned", http.StatusRequestEntityTooLarge: "too_large", http.StatusTooManyRequests: "busy",
	http.StatusRequestTimeout: "too_slow",
}

type metrics struct {
	handler          http.Handler
	seconds          *prometheus.HistogramVec
	running, waiting prometheus.Gauge
}

func newMetrics() *metrics {
	m := &metrics{
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "faas_caravan_build_seconds", Help: "The time of requests to build, by how they ended.",
			Buckets: []float64{0.25, 1, 2.5, 5, 15, 30, 60, 180, 600},
		}, []string{"outcome"}),
		running: prometheus.NewGauge(prometheus.GaugeOpts{Name: "faas_caravan_builds_running", Help: "Builds that are running."}),
		waiting: prometheus.NewGauge(prometheus.GaugeOpts{Name: "faas_caravan_builds_waiting", Help: "Builds that wait for one of max_builds."}),
	}
	// A series that starts at zero lets increase() see the first of its kind.
	for _, o := range []outcome{built, unchanged, failed, canceled} {
		m.seconds.WithLabelValues(string(o))
	}
	for _, o := range outcomeOf {
		m.seconds.WithLabelValues(string(o))
	}
	all := prometheus.NewRegistry()
	all.MustRegister(m.seconds, m.running, m.waiting, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.handler = promhttp.HandlerFor(all, promhttp.HandlerOpts{})
	return m
}

func (m *metrics) count(o outcome, took time.Duration) {
	m.seconds.WithLabelValues(string(o)).Observe(took.Seconds())
}
