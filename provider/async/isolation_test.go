package async_test

import (
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

func TestAFullQueueDrainsWhileACallbackWaitsForItsNextAttempt(t *testing.T) {
	r := newRig(t)
	r.settings.Storage.MaxBytes = 1 << 20
	handle, open := gate()
	fn, p := r.deploy("fn", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/gate" {
			handle(w, r)
		}
	}, concurrency(1)), r.start()
	receiver := r.deploy("receiver", busy)
	p.submit("fn", "", receiver.callback())
	receiver.wait(1)
	p.submit("fn/gate", "")
	large := p.submit("fn", strings.Repeat("x", 1<<20))
	r.await("the queue is full", func() bool { return p.State().Bytes > 1<<20 && p.Backlog(fn.id).Callbacks > 0 })
	open()
	p.awaitState(large, report.CallDone)
}

func TestFunctionsWithNothingQueuedLeaveMemoryForCalls(t *testing.T) {
	r := newRig(t)
	r.memory = 16 << 20
	r.deploy("plain", echo)
	p := r.start()
	for i := range 40 {
		fn := r.deploy(fmt.Sprint("fn-", i), echo)
		p.submit(fn.id.Name, "")
		fn.wait(1)
	}
	equal(t, "a plain call", p.send("POST", "/function/plain", nil).status, 200)
}

func TestOneFunctionsSlowRepliesDelayNoOthers(t *testing.T) {
	r := newRig(t)
	r.memory = 512 << 20
	reply := make([]byte, 100<<10)
	handle, open := gate()
	defer open()
	slow := r.deploy("slow", func(w http.ResponseWriter, r *http.Request) {
		_, _ = w.Write(reply)
		w.(http.Flusher).Flush()
		handle(w, r)
	})
	r.deploy("quick", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(reply) })
	receiver, p := r.deploy("receiver", status(http.StatusNoContent)), r.start()
	for range 20 {
		p.submit("slow", "", receiver.callback())
	}
	slow.wait(20)
	r.await("the replies have their memory", func() bool { return p.server.Budget().Used() > 200<<20 })
	p.awaitState(p.submit("quick", "", receiver.callback()), report.CallDone)
}

func TestCallbacksToAFunctionWithNoReplicaHoldUpNoOther(t *testing.T) {
	r := newRig(t)
	r.deploy("fn", echo)
	down, up, p := r.deploy("down", echo), r.deploy("up", echo), r.start()
	down.reroute(proxy.Route{})
	var id string
	for range 100 {
		id = p.submit("fn", "", down.callback())
	}
	r.await("they take every place", func() bool { return p.pools[down.id].Load().Held == 100 })
	p.submit("fn", "", up.callback())
	up.wait(1)
	down.reroute(down.route)
	equal(t, "attempts at the callback", len(p.awaitState(id, report.CallDone).Callbacks), 1)
}

func TestACallbacksRetryAfterIsBounded(t *testing.T) {
	r := newRig(t)
	r.deploy("fn", echo)
	p := r.start()
	id := p.submit("fn", "", r.deploy("busy", busy).callback())
	wait := time.Until(p.awaitState(id, report.CallRetrying).NextAttemptAt)
	equal(t, "the wait", wait.Round(5*time.Minute), 5*time.Minute)
}

func busy(w http.ResponseWriter, _ *http.Request) {
	w.Header().Set("Retry-After", "3600")
	w.WriteHeader(http.StatusTooManyRequests)
}

func TestTheLargestCallRunsBesideABacklogOfLargeOnes(t *testing.T) {
	r := newRig(t)
	r.memory = 512 << 20
	down, p := r.deploy("down", status(http.StatusNoContent)), r.start()
	r.deploy("up", status(http.StatusNoContent))
	down.reroute(proxy.Route{})
	for range 23 {
		p.submit("down", strings.Repeat("x", 3<<20))
	}
	r.await("the backlog has its memory", func() bool { return p.server.Budget().Used() > 195<<20 })
	p.awaitState(p.submit("up", strings.Repeat("x", r.settings.MaxBody)), report.CallDone)
}

func TestOneFunctionsBacklogLeavesRoomForTheOthers(t *testing.T) {
	r := newRig(t)
	r.settings.Storage.MaxBytes = 1 << 20
	down, p := r.deploy("down", echo), r.start()
	r.deploy("up", echo)
	down.reroute(proxy.Route{})
	var last reply
	for range 100 {
		last = p.send(http.MethodPost, "/async-function/down", strings.NewReader(strings.Repeat("x", 20<<10)))
	}
	equal(t, "a call beyond its share", last.status, http.StatusTooManyRequests)
	p.awaitState(p.submit("up", strings.Repeat("x", 20<<10)), report.CallDone)
}

func TestALoopOfCallbacksEnds(t *testing.T) {
	r := newRig(t)
	mirror := r.deploy("mirror", func(w http.ResponseWriter, r *http.Request) { maps.Copy(w.Header(), r.Header) })
	p := r.start()
	id := p.submit("mirror", "", "X-Callback-Url: http://gateway:8080/async-function/mirror")
	reason := p.awaitState(id, report.CallFailed).Reason
	equal(t, reason, strings.Contains(reason, "at most 100 callbacks in a row"), true)
	equal(t, "deliveries", len(mirror.seen()), 101)
}

func TestEmptyCallsCannotOutgrowTheQueuesMemory(t *testing.T) {
	r := newRig(t)
	r.settings.Storage.MaxBytes = 100 * storage.MinCallSize
	down, p := r.deploy("down", echo), r.start()
	down.reroute(proxy.Route{})
	for sent := 1; p.send(http.MethodPost, "/async-function/down", nil).status == http.StatusAccepted; sent++ {
		if sent > 100 {
			t.Fatal("more than 100 calls were taken")
		}
		r.await("the call is counted", func() bool { return sent%10 != 0 || p.Backlog(down.id).Waiting+p.Backlog(down.id).Running == sent })
	}
}
