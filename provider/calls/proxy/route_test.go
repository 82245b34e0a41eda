package proxy

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func TestUnknownNameGoesThroughFind(t *testing.T) {
	t.Parallel()
	found := replicaOf(t, "a", say("found"))
	var proxy atomic.Pointer[Proxy]
	r := newRig(t, Config{Find: func(_ context.Context, id spec.ID) error {
		switch id.Namespace {
		case "new":
			proxy.Load().Open(id, Events{}).Set(Route{Endpoints: []Endpoint{found}})
			return nil
		case "down":
			return errors.New("no manager")
		case "silent":
			return nil
		default:
			return fmt.Errorf("record: %w", orchestrators.ErrNotFound)
		}
	}}, Events{})
	proxy.Store(r.proxy)
	r.get(".New").want(t, 200, "found")
	r.get(".down").want(t, 503, "fn.down: cannot tell whether the function exists: the orchestrator cannot be read\n")
	r.get(".silent").want(t, 404, "fn.silent: no such function\n")
	r.get("x").want(t, 404, "fnx: no such function\n")
	r.get("%3Cb%3E").want(t, 404, errBadName.Error()+"\n")
}

func TestHoldEndsWithItsCause(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{HoldTimeout: 50 * time.Millisecond}, Events{})
	r.Set(Route{Cause: "image not found"})
	reply := r.send(chunkedPost + "2\r\nhi\r\n").answer()
	reply.want(t, 503, "fn: no replica after 0.05s: image not found\n")
	equal(t, reply.Header.Get("Retry-After"), "1")
	equal(t, reply.Close, true)
}

func TestHoldIsBoundedAndDeleteEndsIt(t *testing.T) {
	t.Parallel()
	var demands atomic.Int32
	r := newRig(t, Config{HoldLimit: 2}, Events{Demand: func() { demands.Add(1) }})
	first, second := r.getLater(""), r.getLater("")
	r.awaitLoad(0, 2)
	r.get("").want(t, 503, "fn: 2 calls are already waiting\n")
	r.Set(Route{Deleted: true})
	for _, reply := range []answer{receive(t, first), receive(t, second), r.get("")} {
		reply.want(t, 404, "fn: no such function\n")
	}
	equal(t, demands.Load(), 1)
}

func TestReplicaOutOfTheRouteDrains(t *testing.T) {
	t.Parallel()
	drained, finish := make(chan struct{}, 1), make(chan struct{})
	r := newRig(t, Config{}, Events{Drained: func() { drained <- struct{}{} }})
	r.route(replicaOf(t, "old", func(w http.ResponseWriter, _ *http.Request) {
		<-finish
		fmt.Fprint(w, "old")
	}))
	slow := r.getLater("")
	r.awaitLoad(1, 0)
	r.route(replicaOf(t, "new", say("new")))
	r.get("").want(t, 200, "new")
	equal(t, r.InFlight("old"), 1)
	equal(t, len(drained), 0)
	close(finish)
	receive(t, slow).want(t, 200, "old")
	receive(t, drained)
}

func TestIdleConnectionsClose(t *testing.T) {
	t.Parallel()
	closed := make(chan struct{}, 1)
	endpoint := rawReplica(t, func(conn net.Conn, in *bufio.Reader) {
		fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		if _, err := in.ReadByte(); errors.Is(err, io.EOF) {
			closed <- struct{}{}
		}
	})
	r := newRig(t, Config{}, Events{})
	r.route(endpoint)
	r.get("").want(t, 204, "")
	// The same address under another ID is another replica.
	r.route(Endpoint{ID: "b", Addr: endpoint.Addr})
	receive(t, closed)
	r.get("").want(t, 204, "")
	receive(t, closed)
}

func TestCallThatMayHaveRunIsNotSentAgain(t *testing.T) {
	t.Parallel()
	var runs atomic.Int32
	r := rigFor(t, func(_ http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/crash" {
			runs.Add(1)
			panic(http.ErrAbortHandler)
		}
	})
	r.get("").want(t, 200, "")
	r.get("/crash").want(t, 502, "fn: "+errNoReply.Error()+"\n")
	equal(t, runs.Load(), 1)
}

func TestConnectionThatTheReplicaClosedIsNotUsed(t *testing.T) {
	t.Parallel()
	closed := make(chan error, 1)
	r := newRig(t, Config{}, Events{})
	r.route(rawReplica(t, func(conn net.Conn, in *bufio.Reader) {
		_, _ = io.CopyN(io.Discard, in, maxInlineBody+1)
		fmt.Fprint(conn, "HTTP/1.1 204 No Content\r\n\r\n")
		closed <- conn.Close()
	}))
	for range 5 {
		r.post(strings.NewReader(strings.Repeat("x", maxInlineBody+1))).want(t, 204, "")
		must.OK(t, receive(t, closed))
	}
}

// refuse is what a watchdog at its max_inflight answers.
func refuse(w http.ResponseWriter) {
	w.Header().Set("X-OpenFaaS-Internal", "faas-middleware")
	w.WriteHeader(http.StatusTooManyRequests)
	fmt.Fprint(w, "full")
}

func TestOnlyTheWatchdogs429IsRequeued(t *testing.T) {
	t.Parallel()
	var tries atomic.Int32
	r := newRig(t, Config{}, Events{})
	r.Set(Route{MaxInflight: 1, Endpoints: []Endpoint{replicaOf(t, "a", func(w http.ResponseWriter, r *http.Request) {
		switch try := tries.Add(1); {
		case r.URL.Path == "/own":
			w.WriteHeader(http.StatusTooManyRequests)
		case r.URL.Path == "/relayed":
			w.Header().Set("X-Duration-Seconds", "0.1")
			refuse(w)
		case try < 3:
			refuse(w)
		default:
			echo(w, r)
		}
	})}})
	large := strings.Repeat("0123456789", 20_000)
	for sent, want := range map[io.Reader]string{
		http.NoBody: "", strings.NewReader("hi"): "hi", inChunks("hi"): "hi", strings.NewReader(large): large, inChunks(large): large,
	} {
		r.post(sent).want(t, 200, want)
		equal(t, tries.Swap(0), 3)
	}
	r.get("/own").want(t, 429, "")
	equal(t, tries.Swap(0), 1)
	r.get("/relayed").want(t, 429, "full")
	equal(t, tries.Swap(0), 1)
	r.post(inChunks(large+large)).want(t, 429, "full")
	equal(t, tries.Swap(0), 1)
}

func TestBacklogStaysWithinMaxInflight(t *testing.T) {
	t.Parallel()
	const callers, limit = 100, 2
	var endpoints []Endpoint
	var served [3]atomic.Int32
	for i := range served {
		var running atomic.Int32
		endpoints = append(endpoints, replicaOf(t, orchestrators.ReplicaID(fmt.Sprint(i)), func(w http.ResponseWriter, r *http.Request) {
			defer running.Add(-1)
			if running.Add(1) > limit {
				t.Error("a replica got more than its limit")
			}
			served[i].Add(1)
			echo(w, r)
		}))
	}
	r := newRig(t, Config{}, Events{})
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() {
			if reply := r.post(inChunks(fmt.Sprint(i))); reply.body != fmt.Sprint(i) {
				t.Errorf("call %d got %q, %v", i, reply.body, reply.err)
			}
		})
	}
	r.awaitLoad(0, callers)
	r.Set(Route{Endpoints: endpoints, MaxInflight: limit})
	all.Wait()
	for i := range served {
		equal(t, served[i].Load() >= limit, true)
	}
}
