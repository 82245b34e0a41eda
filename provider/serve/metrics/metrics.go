// Package metrics holds the provider's Prometheus metrics, other than those of calls.
package metrics

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// Metrics is one provider's registry.
type Metrics struct {
	registry           *prometheus.Registry
	rollouts           *prometheus.CounterVec
	requests, failures prometheus.Counter
}

// New returns the metrics that exist before the orchestrator has been reached.
func New() *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	m := &Metrics{
		registry: registry,
		rollouts: with.NewCounterVec(prometheus.CounterOpts{
			Name: "faas_caravan_rollouts_total", Help: "Rollouts that this provider ended, by outcome.",
		}, []string{"outcome"}),
		requests: with.NewCounter(prometheus.CounterOpts{
			Name: "faas_caravan_orchestrator_requests_total", Help: "HTTP requests to the orchestrator.",
		}),
		failures: with.NewCounter(prometheus.CounterOpts{
			Name: "faas_caravan_orchestrator_errors_total", Help: "Requests to the orchestrator that got no answer, a 429 or a server error.",
		}),
	}
	// A series that appears at 1 shows no increase.
	m.rollouts.WithLabelValues(string(report.Complete))
	m.rollouts.WithLabelValues(string(report.Failed))
	return m
}

// Handler serves the metrics. Anyone on the functions' network can ask, so only a few may at once.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
}

// OrchestratorAnswered counts one request to the orchestrator.
func (m *Metrics) OrchestratorAnswered(err error) {
	m.requests.Inc()
	if err != nil {
		m.failures.Inc()
	}
}

// RolloutEnded counts one rollout.
func (m *Metrics) RolloutEnded(outcome report.RolloutState) {
	m.rollouts.WithLabelValues(string(outcome)).Inc()
}

// Follow adds the metrics of calls, and those of the functions that list returns at each scrape.
func (m *Metrics) Follow(list func() []report.Function, calls ...prometheus.Collector) {
	m.registry.MustRegister(append(calls, functions(list))...)
}

var (
	functionLabels = []string{"function", "namespace"}

	desired   = prometheus.NewDesc("faas_caravan_replicas_desired", "The function's desired count.", functionLabels, nil)
	available = prometheus.NewDesc("faas_caravan_replicas_available", "Replicas that this provider would send a call to.", functionLabels, nil)
	failed    = prometheus.NewDesc("faas_caravan_rollout_failed", "1 while the function's latest rollout has failed; absent otherwise.", functionLabels, nil)
	overdue   = prometheus.NewDesc("faas_caravan_schedule_overdue_seconds", "How long a scheduled run has been due without starting.", functionLabels, nil)
)

type functions func() []report.Function

func (functions) Describe(out chan<- *prometheus.Desc) {
	out <- desired
	out <- available
	out <- failed
	out <- overdue
}

func (list functions) Collect(out chan<- prometheus.Metric) {
	for _, f := range list() {
		gauge := func(desc *prometheus.Desc, value int) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), f.ID.Name, f.ID.Namespace)
		}
		gauge(desired, f.Replicas)
		gauge(available, f.AvailableReplicas)
		if f.Rollout.State == report.Failed {
			gauge(failed, 1)
		}
		if f.Schedule != nil && !f.Schedule.Next.IsZero() {
			gauge(overdue, int(max(0, time.Since(f.Schedule.Next).Seconds())))
		}
	}
}
