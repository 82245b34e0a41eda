package proxy

import (
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
)

var (
	callsTotal    = describe("calls_total", "Calls that have ended, by status; 499 means that the caller left first.", "code")
	revisionTotal = describe("revision_calls_total", "Calls that a revision served or failed. A 4xx and a caller who left are neither.", "revision", "outcome")
	callDuration  = describe("call_duration_seconds", "Time from a call's arrival to the end of its reply.")
	callsInFlight = describe("calls_in_flight", "Calls that a replica is working on.")
	callsHeld     = describe("calls_held", "Calls that wait for a replica.")
	coldStart     = describe("cold_start_seconds", "Time from the first call held for a function with no replica until it has one.")
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("faas_caravan_"+name, help, append([]string{"function", "namespace"}, labels...), nil)
}

// bounds are the histograms' buckets, in seconds.
var bounds = [...]float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}

// tally is a pool's metrics. They are kept under the lock that a call takes
// anyway, and so cost it no lookup and go with the pool.
type tally struct {
	statuses              map[int]uint64
	durations, coldStarts histogram
}

func newTally() *tally { return &tally{statuses: map[int]uint64{}} }

func (t *tally) record(status int, took time.Duration) {
	t.statuses[status]++
	t.durations.observe(took)
}

type histogram struct {
	counts [len(bounds) + 1]uint64
	sum    float64
}

func (h *histogram) observe(took time.Duration) {
	bucket, _ := slices.BinarySearch(bounds[:], took.Seconds())
	h.counts[bucket]++
	h.sum += took.Seconds()
}

func (h *histogram) metric(desc *prometheus.Desc, labels ...string) prometheus.Metric {
	buckets := make(map[float64]uint64, len(bounds))
	var count uint64
	for i, bound := range bounds {
		count += h.counts[i]
		buckets[bound] = count
	}
	return prometheus.MustNewConstHistogram(desc, count+h.counts[len(bounds)], h.sum, buckets, labels...)
}

// Describe implements prometheus.Collector.
func (p *Proxy) Describe(descs chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{callsTotal, revisionTotal, callDuration, callsInFlight, callsHeld, coldStart} {
		descs <- desc
	}
}

// Collect implements prometheus.Collector. A function that was never called has no series.
func (p *Proxy) Collect(metrics chan<- prometheus.Metric) {
	p.mu.RLock()
	pools := slices.Collect(maps.Values(p.pools))
	p.mu.RUnlock()
	for _, pool := range pools {
		pool.collect(metrics)
	}
}

func (p *Pool) collect(metrics chan<- prometheus.Metric) {
	p.mu.Lock()
	if p.tally == nil {
		p.mu.Unlock()
		return
	}
	tally, inFlight, held := *p.tally, p.inFlight, p.held.Len()
	tally.statuses = maps.Clone(tally.statuses)
	revisions := make(map[int]judge.Tally, len(p.revisions))
	for number, calls := range p.revisions {
		revisions[number] = calls.total
	}
	p.mu.Unlock()

	name, namespace := p.id.Name, p.id.Namespace
	for status, count := range tally.statuses {
		metrics <- prometheus.MustNewConstMetric(callsTotal, prometheus.CounterValue, float64(count), name, namespace, strconv.Itoa(status))
	}
	for number, total := range revisions {
		for outcome, count := range map[string]int{"served": total.Calls - total.Errors, "failed": total.Errors} {
			metrics <- prometheus.MustNewConstMetric(revisionTotal, prometheus.CounterValue, float64(count), name, namespace, strconv.Itoa(number), outcome)
		}
	}
	metrics <- prometheus.MustNewConstMetric(callsInFlight, prometheus.GaugeValue, float64(inFlight), name, namespace)
	metrics <- prometheus.MustNewConstMetric(callsHeld, prometheus.GaugeValue, float64(held), name, namespace)
	metrics <- tally.durations.metric(callDuration, name, namespace)
	metrics <- tally.coldStarts.metric(coldStart, name, namespace)
}
