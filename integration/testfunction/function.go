package main

import (
	"bytes"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
)

// function is the user's handler: it counts calls and hands them to a route.
type function struct {
	version      string
	failPercent  int
	breakReplies bool
	spoiled      atomic.Bool

	mu         sync.Mutex
	info       reply.Info
	ballast    [][]byte
	notReadyTo time.Time
	received   []reply.Callback
}

func (f *function) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	info := f.snapshot()
	w.Header().Set(reply.ReplicaHeader, info.Hostname)
	w.Header().Set(reply.VersionHeader, info.Version)

	// A ServeMux would redirect the unclean paths that tests send to /echo.
	name, _, _ := strings.Cut(strings.TrimPrefix(r.URL.EscapedPath(), "/"), "/")
	route, found := routes[name]
	if !found {
		route = echo
	}
	if r.Header.Get("X-Scheduled-Time") != "" {
		route = callback // a scheduled run cannot name a route
	}
	if name != "stats" && name != "ready" {
		defer f.count(r)()
	}
	c := &call{function: f, w: w, r: r, query: values{get: r.URL.Query().Get}}
	err := route(c)
	if c.query.err != nil {
		http.Error(w, c.query.err.Error(), http.StatusBadRequest)
	} else if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
	}
}

func (f *function) count(r *http.Request) (done func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.info.Handled++
	f.info.InFlight++
	f.info.Peak = max(f.info.Peak, f.info.InFlight)
	return func() {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.info.InFlight--
		if r.Context().Err() != nil {
			f.info.Cancelled++
		}
	}
}

func (f *function) markListening() {
	hostname, _ := os.Hostname() // cannot fail on Linux
	f.mu.Lock()
	defer f.mu.Unlock()
	f.info = reply.Info{Hostname: hostname, Version: f.version, ListeningAt: time.Now()}
}

func (f *function) snapshot() reply.Info {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.info
}

// allocate writes to the memory, since untouched pages count against no limit.
func (f *function) allocate(megabytes int) {
	filled := bytes.Repeat([]byte{1}, megabytes<<20)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ballast = append(f.ballast, filled)
}
