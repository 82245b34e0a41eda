package async

import (
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/faas-caravan/faas-caravan/provider/async/storage"
)

var (
	functionLabels = []string{"function", "namespace"}

	queueUp       = prometheus.NewDesc("faas_caravan_queue_up", "1 while this provider can use the queue; absent without queue_url.", nil, nil)
	queueBytes    = prometheus.NewDesc("faas_caravan_queue_bytes", "The size of the unfinished async calls.", nil, nil)
	queueMaxBytes = prometheus.NewDesc("faas_caravan_queue_max_bytes", "The size at which async calls are refused.", nil, nil)
	callsByState  = prometheus.NewDesc("faas_caravan_async_calls", "Async calls in the whole queue: waiting, running, callback or failed.", append(functionLabels[:2:2], "state"), nil)
	oldestCall    = prometheus.NewDesc("faas_caravan_async_oldest_seconds", "The age of the oldest async call that waits or runs.", functionLabels, nil)
)

// events names what it means that a call is stored in a stage.
var events = map[storage.Stage]string{
	storage.Deliver: "submitted", storage.Done: "done", storage.Failed: "failed", storage.Cancelled: "cancelled",
}

func newStoredCounter() *prometheus.CounterVec {
	counter := prometheus.NewCounterVec(prometheus.CounterOpts{
		Name: "faas_caravan_async_events_total", Help: "Async calls that this provider saw submitted, done, failed or cancelled.",
	}, []string{"event"})
	// A series that appears at 1 shows no increase.
	for _, event := range events {
		counter.WithLabelValues(event)
	}
	return counter
}

// count passes on the error of storing a call.
func (q *Queue) count(call *storage.Call, err error) error {
	if err == nil && (call.Step == 0 || call.Stage.Ended()) {
		q.stored.WithLabelValues(events[call.Stage]).Inc()
	}
	return err
}

// Describe implements prometheus.Collector.
func (q *Queue) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{queueUp, queueBytes, queueMaxBytes, callsByState, oldestCall} {
		out <- desc
	}
	q.stored.Describe(out)
}

// Collect implements prometheus.Collector.
func (q *Queue) Collect(out chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	problem := q.Problem()
	if errors.Is(problem, ErrNoQueue) {
		return
	}
	q.stored.Collect(out)
	if problem != nil {
		gauge(queueUp, 0)
		return
	}
	survey := q.lastSurvey()
	gauge(queueUp, 1)
	gauge(queueBytes, float64(survey.Bytes))
	gauge(queueMaxBytes, float64(q.config.Storage.MaxBytes))
	for id, b := range survey.functions {
		for state, count := range map[string]int{"waiting": b.Waiting, "running": b.Running, "callback": b.Callbacks, "failed": b.Failed} {
			gauge(callsByState, float64(count), id.Name, id.Namespace, state)
		}
		if !b.Oldest.IsZero() {
			gauge(oldestCall, time.Since(b.Oldest).Seconds(), id.Name, id.Namespace)
		}
	}
}
