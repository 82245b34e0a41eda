package async_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

func TestACallIsDeliveredAsItWasSentAndCalledBack(t *testing.T) {
	r := newRig(t)
	fn := r.deploy("fn", func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("X-Own", "kept")
		w.Header().Set("X-Function-Status", "forged")
		w.WriteHeader(http.StatusCreated)
		echo(w, r)
	})
	receiver, p := r.deploy("receiver", echo), r.start()
	got := p.send("POST", "/function/Fn.openfaas-fn/a%2Fb?q=%20", strings.NewReader("\x00\xff"),
		"X-Caravan-Async: true", "Authorization: Bearer secret", "X-Twice: 1", "X-Twice: \xfe", receiver.callback()+"/sub?x=1")
	equal(t, "status", got.status, 202)
	id := got.header.Get("X-Call-Id")

	delivery, callback := fn.wait(1)[0], receiver.wait(1)[0]
	equal(t, "the path", delivery.uri, "/a%2Fb?q=%20")
	equal(t, "the body", delivery.body, "\x00\xff")
	equal(t, "a repeated header", strings.Join(delivery.header["X-Twice"], " "), "1 \xfe")
	for name, want := range map[string]string{
		"Authorization": "Bearer secret", "X-Call-Id": id, "X-Start-Time": got.header.Get("X-Start-Time"), "X-Caravan-Async": "", "X-Forwarded-For": "127.0.0.1",
	} {
		equal(t, name, delivery.header.Get(name), want)
	}
	equal(t, "the callback's path", callback.uri, "/sub?x=1")
	equal(t, "the callback's body", callback.body, "\x00\xff")
	for name, want := range map[string]string{
		"X-Call-Id": id, "X-Function-Status": "201", "X-Function-Name": "Fn.openfaas-fn", "X-Retry": "0", "X-Retry-Max": "3", "X-Own": "kept", "Authorization": "",
	} {
		equal(t, name, strings.Join(callback.header[name], " "), want)
	}
	equal(t, "X-Duration-Seconds", regexp.MustCompile(`^\d\d?\.\d{6}$`).MatchString(callback.header.Get("X-Duration-Seconds")), true)

	call := p.awaitState(id, report.CallDone)
	equal(t, "the result", string(call.Reply.Body), "\x00\xff")
	equal(t, "the request is kept", call.Request != nil, false)
	call, _ = p.Show(t.Context(), async.CallName{ID: id}, false)
	equal(t, "content is shown unasked", call.Reply != nil, false)
}

func TestTwoProvidersDeliverEachCallOnceWithinTheConcurrency(t *testing.T) {
	r := newRig(t)
	var running, most atomic.Int64
	fn := r.deploy("fn", func(http.ResponseWriter, *http.Request) {
		defer running.Add(-1)
		if now := running.Add(1); now > 20 {
			most.Store(now)
		}
		time.Sleep(time.Millisecond)
	}, concurrency(20))
	receiver, providers := r.deploy("receiver", echo), []*provider{r.start(), r.start()}
	const callers, each = 30, 30
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			for i := range each {
				providers[caller%2].submit("fn", fmt.Sprint(caller, " ", i), receiver.callback())
			}
		})
	}
	all.Wait()
	receiver.wait(callers * each)
	providers[0].awaitEmpty()
	bodies := map[string]bool{}
	for _, delivery := range fn.seen() {
		bodies[delivery.body] = true
	}
	equal(t, "different calls", len(bodies), callers*each)
	equal(t, "deliveries", len(fn.seen()), callers*each)
	equal(t, "callbacks", len(receiver.seen()), callers*each)
	equal(t, "calls at once beyond the concurrency", most.Load(), 0)
}

func TestAttemptsAreUsedUpThenRetriedByHand(t *testing.T) {
	r := newRig(t)
	var code atomic.Int64
	code.Store(500)
	fn := r.deploy("fn", func(w http.ResponseWriter, r *http.Request) { w.WriteHeader(int(code.Load())); echo(w, r) })
	receiver, p := r.deploy("receiver", echo), r.start()
	id := p.submit("fn", "body", receiver.callback())
	call, callback := p.awaitState(id, report.CallFailed), receiver.wait(1)[0]
	equal(t, "the reason", call.Reason, "attempt 3 of 3 got status 500")
	equal(t, "attempts", len(call.Attempts), 3)
	equal(t, "the callback", fmt.Sprint(callback.header["X-Function-Status"], callback.header["X-Retry"], callback.header["X-Retry-Max"], callback.body), "[500] [3] [3]body")
	r.await("the failure is counted", func() bool { return p.Backlog(fn.id) == report.Backlog{Failed: 1} })

	code.Store(404)
	r.must(p.Retry(t.Context(), async.CallName{ID: id}))
	call = p.awaitState(id, report.CallDone)
	equal(t, "a status that is not retried", call.Attempts[3].Status, 404)
	equal(t, "the body", fn.seen()[3].body, "body")
	equal(t, "a second retry", errors.Is(p.Retry(t.Context(), async.CallName{ID: id}), orchestrators.ErrConflict), true)
	p.awaitEmpty()
}

func TestACallThatWaitsForItsNextAttemptHoldsUpNoOther(t *testing.T) {
	r := newRig(t)
	var refused sync.Once
	fn := r.deploy("fn", func(w http.ResponseWriter, _ *http.Request) {
		refused.Do(func() { w.Header().Set("Retry-After", "2"); w.WriteHeader(http.StatusTooManyRequests) })
	}, concurrency(1))
	p := r.start()
	first := p.submit("fn", "first")
	p.submit("fn", "second")
	p.awaitState(first, report.CallDone)
	seen := fn.wait(3)
	equal(t, "the order", seen[0].body+" "+seen[1].body+" "+seen[2].body, "first second first")
	equal(t, "Retry-After is kept", seen[2].at.Sub(seen[0].at) >= 2*time.Second, true)
}

func TestALostReplyIsRetriedAndReportedAs503(t *testing.T) {
	r := newRig(t)
	fn := r.deploy("fn", func(w http.ResponseWriter, _ *http.Request) {
		_, _ = w.Write([]byte("half"))
		w.(http.Flusher).Flush()
		panic(http.ErrAbortHandler)
	}, func(f *function) { f.settings.Retry.Codes = []int{429} })
	receiver, p := r.deploy("receiver", echo), r.start()
	p.awaitState(p.submit("fn", "", receiver.callback()), report.CallFailed)
	equal(t, "deliveries", len(fn.seen()), 3)
	equal(t, "the callback", receiver.wait(1)[0].header.Get("X-Function-Status")+receiver.seen()[0].body, "503")
}

func TestABacklogWaitsBehindCallersAndUsesNoAttempt(t *testing.T) {
	r := newRig(t)
	fn, p := r.deploy("fn", echo), r.start()
	fn.reroute(proxy.Route{})
	var id string
	for range 10 {
		id = p.submit("fn", "async")
	}
	held := func(n int) func() bool { return func() bool { return p.pools[fn.id].Load().Held == n } }
	r.await("the deliveries are held, beyond the hold limit", held(10))
	var caller sync.WaitGroup
	caller.Go(func() {
		equal(t, "a plain call", p.send("POST", "/function/fn", strings.NewReader("plain")).status, 200)
	})
	r.await("the caller is held", held(11))
	fn.reroute(proxy.Route{Endpoints: fn.route.Endpoints, MaxInflight: 1})
	caller.Wait()
	equal(t, "the first to run", fn.wait(11)[0].body, "plain")
	equal(t, "attempts", len(p.awaitState(id, report.CallDone).Attempts), 1)
}

func TestTheCallsOfADeletedFunctionFail(t *testing.T) {
	r := newRig(t)
	fn, receiver, p := r.deploy("fn", echo, concurrency(1)), r.deploy("receiver", echo), r.start()
	fn.reroute(proxy.Route{})
	ids := []string{p.submit("fn", "", receiver.callback()), p.submit("fn", "")}
	p.awaitState(ids[0], report.CallRunning)
	fn.reroute(proxy.Route{Deleted: true})
	for _, id := range ids {
		equal(t, "the reason", p.awaitState(id, report.CallFailed).Reason, "the function was deleted")
	}
	equal(t, "the callback's status", receiver.wait(1)[0].header.Get("X-Function-Status"), "404")
}

func TestCallbacksHaveTheirOwnRetries(t *testing.T) {
	r := newRig(t)
	r.must(r.settings.CallbackAllow.UnmarshalText([]byte("127.0.0.1")))
	var tries atomic.Int64
	fn, elsewhere := r.deploy("fn", echo), r.listen(echo)
	receiver := r.listen(func(w http.ResponseWriter, r *http.Request) {
		switch tries.Add(1) {
		case 1:
			w.WriteHeader(http.StatusServiceUnavailable)
		case 2:
			http.Redirect(w, r, elsewhere.url, http.StatusTemporaryRedirect)
		}
	})
	p := r.start()
	id := p.submit("fn", "body", "X-Callback-Url: "+receiver.url)
	call := p.awaitState(id, report.CallFailed)
	equal(t, "a redirect is named", strings.Contains(call.Reason, "307, a redirect"), true)
	r.must(p.Retry(t.Context(), async.CallName{ID: id}))
	equal(t, "tries", len(p.awaitState(id, report.CallDone).Callbacks), 3)
	equal(t, "the body", receiver.seen()[2].body, "body")
	equal(t, "deliveries", len(fn.seen()), 1)
	equal(t, "redirects that were followed", len(elsewhere.seen()), 0)
}

func TestACallbackMayBeAnAsyncCall(t *testing.T) {
	r := newRig(t)
	r.deploy("fn", echo)
	next, p := r.deploy("next", echo), r.start()
	id := p.submit("fn", "body", "X-Callback-Url: http://gateway.openfaas:8080/async-function/next/path")
	got := next.wait(1)[0]
	equal(t, "the call", fmt.Sprint(got.uri, got.header["X-Call-Id"], got.header["X-Function-Status"], got.body), "/path["+id+"] [200]body")
	p.awaitEmpty()
}

func TestAReplyAboveTheLimit(t *testing.T) {
	r := newRig(t)
	r.settings.MaxBody = 100_000
	fn := r.deploy("fn", func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, 100_001)) })
	receiver, p := r.deploy("receiver", echo), r.start()
	call := p.awaitState(p.submit("fn", ""), report.CallDone)
	equal(t, "without a callback its start is kept", fmt.Sprint(len(call.Reply.Body), call.Reply.Truncated), "65536 true")
	p.awaitState(p.submit("fn", "", receiver.callback()), report.CallFailed)
	equal(t, "the callback", receiver.wait(1)[0].header.Get("X-Function-Status")+receiver.seen()[0].body, "502")
	equal(t, "deliveries", len(fn.seen()), 2)
}

func TestListAndCancelFromAnotherProvider(t *testing.T) {
	r := newRig(t)
	var cut atomic.Bool
	fn := r.deploy("fn", func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/hang":
			<-r.Context().Done()
			cut.Store(true)
		case "/later":
			w.Header().Set("Retry-After", "3600")
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}, concurrency(1))
	receiver, a := r.deploy("receiver", echo), r.start()
	retrying := a.submit("fn/later", "", receiver.callback())
	a.awaitState(retrying, report.CallRetrying)
	running, waiting, last := a.submit("fn/hang", "", receiver.callback()), a.submit("fn", "", "X-Call-Id: a.* >"), a.submit("fn", "last")
	fn.wait(2)
	b := r.start()
	calls, more, err := b.List(t.Context(), async.Filter{Function: fn.id, Limit: 4})
	r.must(err)
	states := map[string]report.CallState{}
	for _, call := range calls {
		states[call.ID] = call.State
	}
	equal(t, "the list", fmt.Sprint(states, more),
		fmt.Sprint(map[string]report.CallState{retrying: "retrying", running: "running", waiting: "waiting", last: "waiting"}, false))
	backlog := b.Backlog(fn.id)
	equal(t, "the backlog", fmt.Sprint(backlog.Waiting, backlog.Running, backlog.Oldest.IsZero()), "3 1 false")

	for _, id := range []string{waiting, retrying, running, running} {
		r.must(b.Cancel(t.Context(), async.CallName{ID: id}))
		a.awaitState(id, report.CallCancelled)
	}
	a.awaitState(last, report.CallDone)
	r.await("the running call is cut", cut.Load)
	a.awaitEmpty()
	equal(t, "deliveries", len(fn.seen()), 3)
	equal(t, "callbacks", len(receiver.seen()), 0)
	equal(t, "a call that is done", errors.Is(b.Cancel(t.Context(), async.CallName{ID: last}), orchestrators.ErrConflict), true)
	equal(t, "an unknown call", errors.Is(b.Cancel(t.Context(), async.CallName{ID: "other"}), orchestrators.ErrNotFound), true)
}

func TestAStoppingProviderFinishesItsOwnAndTakesNoMore(t *testing.T) {
	r := newRig(t)
	handle, open := gate()
	long, asleep, a := r.deploy("long", handle), r.deploy("asleep", echo), r.start()
	asleep.reroute(proxy.Route{})
	running, held := a.submit("long", ""), a.submit("asleep", "")
	long.wait(1)
	a.awaitState(held, report.CallRunning)
	var stopping sync.WaitGroup
	stopping.Go(func() { equal(t, "finished", a.Stop(context.Background()), true) })
	a.awaitState(held, report.CallWaiting)
	late := a.submit("long", "")

	b := r.start()
	b.awaitState(held, report.CallDone)
	long.wait(2)
	// The first call outlasts its lease, which is renewed.
	time.Sleep(time.Until(long.seen()[0].at.Add(storage.Lease + 2*time.Second)))
	open()
	stopping.Wait()
	b.awaitState(running, report.CallDone)
	b.awaitState(late, report.CallDone)
	equal(t, "deliveries", len(long.seen()), 2)
	equal(t, "calls through the stopping provider", a.pools[long.id].Load().Calls, 1)
}

func TestACallThatEndsWhileTheQueueIsAwayRunsOnce(t *testing.T) {
	r := newRig(t)
	handle, open := gate()
	fn, receiver, p := r.deploy("fn", handle, concurrency(2)), r.deploy("receiver", echo), r.start()
	for i := range 5 {
		p.submit("fn", strconv.Itoa(i), receiver.callback())
	}
	fn.wait(2)
	r.queue.Stop()
	r.await("the loss is seen", func() bool { return p.Problem() != nil })
	open()
	r.queue.Restart(t)
	receiver.wait(5)
	p.awaitEmpty()
	equal(t, "deliveries", len(fn.seen()), 5)
}

func TestCallsAreFoundAfterTheirConsumerHasExpired(t *testing.T) {
	r := newRig(t)
	fn, gone, a := r.deploy("fn", echo), r.deploy("gone", echo), r.start()
	a.Stop(t.Context())
	failing, id := a.submit("gone", ""), a.submit("fn", "")
	a.end()
	gone.reroute(proxy.Route{Deleted: true})

	for _, name := range []string{"fn", "gone"} {
		r.must(r.jetStream().DeleteConsumer(t.Context(), "faas-caravan_test_work", "openfaas-fn="+name+"=deliver"))
	}
	b := r.start()
	b.awaitState(id, report.CallDone)
	b.awaitState(failing, report.CallFailed)
	equal(t, "deliveries", len(fn.seen()), 1)
}

func TestAStoppingProviderDoesNotWaitLongForAQueueThatIsGone(t *testing.T) {
	r := newRig(t)
	handle, open := gate()
	fn, p := r.deploy("fn", handle), r.start()
	p.submit("fn", "")
	fn.wait(1)
	r.queue.Stop()
	r.await("the queue is missed", func() bool { return p.Problem() != nil })
	open()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	equal(t, "stopped by itself", p.Stop(ctx), true)
}
