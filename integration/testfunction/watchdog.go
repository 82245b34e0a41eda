package main

import (
	"io"
	"net/http"
	"os"
	"sync/atomic"
)

// The function is healthy while this file exists.
const lockFile = "/tmp/.lock"

func lock() error { return os.WriteFile(lockFile, nil, 0o600) }

func unlock() { _ = os.Remove(lockFile) } // already gone when unhealthy

func locked() bool {
	_, err := os.Stat(lockFile)
	return err == nil
}

// watchdog answers the probes and enforces max_inflight in front of the handler.
type watchdog struct {
	next        http.Handler
	maxInflight int64
	inFlight    atomic.Int64
}

func (d *watchdog) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == "/_/health" || r.URL.Path == "/_/ready" {
		w.WriteHeader(d.probe(r))
		return
	}
	if r.URL.Path == "/ok" {
		// The cheapest answer, so that a benchmark measures the proxy.
		_, _ = io.WriteString(w, "ok")
		return
	}
	defer d.inFlight.Add(-1)
	if d.overLimit(d.inFlight.Add(1)) {
		w.Header().Set("X-OpenFaaS-Internal", "faas-middleware")
		http.Error(w, "max_inflight reached", http.StatusTooManyRequests)
		return
	}
	d.next.ServeHTTP(w, r)
}

func (d *watchdog) probe(r *http.Request) int {
	switch {
	case r.Method != http.MethodGet:
		return http.StatusMethodNotAllowed
	case !locked():
		return http.StatusServiceUnavailable
	case r.URL.Path == "/_/ready" && d.overLimit(d.inFlight.Load()+1):
		return http.StatusTooManyRequests
	}
	return http.StatusOK
}

func (d *watchdog) overLimit(calls int64) bool { return d.maxInflight > 0 && calls > d.maxInflight }
