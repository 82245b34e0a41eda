package async_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

func TestSubmissionsThatAreRefused(t *testing.T) {
	r := newRig(t)
	r.settings.MaxBody = 100_000
	fn, p := r.deploy("fn", echo), r.start()
	large := strings.Repeat("x", 100_001)
	for name, c := range map[string]struct {
		method, path, header string
		body                 io.Reader
		status               int
	}{
		"unknown":            {path: "/async-function/other", status: 404},
		"no name":            {path: "/async-function/", status: 404},
		"GET":                {method: "GET", status: 405},
		"GET with a header":  {method: "GET", path: "/function/fn", header: "X-Caravan-Async: true", status: 405},
		"an unclear header":  {path: "/function/fn", header: "X-Caravan-Async: later", status: 400},
		"large":              {body: strings.NewReader(large), status: 413},
		"large, in chunks":   {body: io.MultiReader(strings.NewReader(large)), status: 413},
		"a long ID":          {header: "X-Call-Id: " + large[:257], status: 400},
		"no URL":             {header: "X-Callback-Url: fn", status: 400},
		"a loopback address": {header: "X-Callback-Url: " + fn.url, status: 400},
		"the gateway's API":  {header: "X-Callback-Url: http://gateway:8080/system/functions", status: 400},
	} {
		if c.method == "" {
			c.method = "POST"
		}
		if c.path == "" {
			c.path = "/async-function/fn"
		}
		if c.header == "" {
			c.header = "Accept: */*"
		}
		equal(t, name, p.send(c.method, c.path, c.body, c.header).status, c.status)
	}
	equal(t, "the limit itself, in chunks", p.send("POST", "/async-function/fn", io.MultiReader(strings.NewReader(large[1:]))).status, 202)
	p.awaitEmpty()
	equal(t, "deliveries", len(fn.wait(1)), 1)
	equal(t, "the body", fn.seen()[0].body, large[1:])
}

func TestAFullQueueRefusesUntilCallsEnd(t *testing.T) {
	r := newRig(t)
	r.settings.MaxCalls, r.settings.Storage.MaxBytes = 3, 1<<20
	handle, open := gate()
	r.deploy("many", handle)
	r.deploy("large", handle)
	p := r.start()
	for range 3 {
		p.submit("many", "")
	}
	got := p.send("POST", "/async-function/many", nil)
	equal(t, "a fourth call", got.status, 429)
	equal(t, "Retry-After", got.header.Get("Retry-After"), "1")
	p.submit("large", strings.Repeat("x", 1<<20))
	// The refusal began a survey, which misses a call that is still being written.
	r.await("the large call is counted", func() bool { return p.State().Bytes >= 1<<20 })
	got = p.send("POST", "/async-function/large", nil)
	equal(t, "a call beyond the bytes", got.status, 503)
	equal(t, "Retry-After", got.header.Get("Retry-After"), "1")
	open()
	r.await("there is room", func() bool { return p.send("POST", "/async-function/many", nil).status == 202 })
}

func TestWithoutAQueuePlainCallsWork(t *testing.T) {
	r := newRig(t)
	fn := r.deploy("fn", echo)
	r.queue.Stop()
	away := r.launch()
	r.settings = async.Settings{}
	for p, text := range map[*provider]string{away: "cannot be queued", r.launch(): "set queue_url"} {
		got := p.send("POST", "/async-function/fn", nil)
		if got.status != 503 || !strings.Contains(got.body, text) {
			t.Errorf("got %d %s", got.status, got.body)
		}
		equal(t, "a plain call", p.send("POST", "/function/fn", nil).status, 200)
	}
	r.queue.Restart(t)
	r.await("the queue is found", func() bool { return away.Problem() == nil })
	away.submit("fn", "")
	fn.wait(3)
}

func TestAWrongCredentialIsNamed(t *testing.T) {
	r := newRig(t)
	r.settings.Storage.Token = "other"
	p := r.launch()
	r.await("the problem is known", func() bool { return strings.Contains(p.State().Problem, "credential") })
}

func TestAnOperatorsOwnNATSBoundsTheBody(t *testing.T) {
	r := newRig(t)
	own, err := server.NewServer(&server.Options{Host: "127.0.0.1", Port: -1, JetStream: true, StoreDir: t.TempDir(), Username: "u", Password: "p", NoSigs: true})
	r.must(err)
	own.Start()
	t.Cleanup(func() { own.Shutdown(); own.WaitForShutdown() })
	r.await("NATS listens", func() bool { return own.Addr() != nil })
	r.settings.Storage.URL = "nats://u:p@" + own.Addr().String()
	r.deploy("fn", func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
		echo(w, r)
	})
	receiver, p := r.deploy("receiver", echo), r.start()

	most := strings.Repeat("x", 768<<10)
	equal(t, "a body above max_payload", p.send("POST", "/async-function/fn", strings.NewReader(most+"x")).status, 413)
	call := p.awaitState(p.submit("fn", most, receiver.callback(), "Cookie: "+most[:60<<10]), report.CallFailed)
	equal(t, "the kept request", string(call.Request.Body), most)
	equal(t, "the reply of a failed call", len(receiver.wait(1)[0].body), 64<<10)
}

func TestSubmitOnce(t *testing.T) {
	r := newRig(t)
	handle, open := gate()
	fn, a, b := r.deploy("fn", handle), r.start(), r.start()
	tick := async.Submission{ID: "tick 12:00", Function: fn.id, Header: "X-Topic: cron-function\r\n"}
	var both sync.WaitGroup
	for _, p := range []*provider{a, b, a, b} {
		both.Go(func() { equal(t, "the error", p.SubmitOnce(t.Context(), tick), nil) })
	}
	both.Wait()
	equal(t, "X-Call-Id", fn.wait(1)[0].header.Get("X-Call-Id"), tick.ID)
	unfinished := func() bool {
		going, err := b.Unfinished(t.Context(), fn.id, tick.ID)
		r.must(err)
		return going
	}
	equal(t, "unfinished", unfinished(), true)
	open()
	r.await("it has ended", func() bool { return !unfinished() })
	r.must(b.SubmitOnce(t.Context(), tick))
	a.awaitEmpty()
	equal(t, "deliveries", len(fn.seen()), 1)
}

func TestValuesAreSwappedByVersion(t *testing.T) {
	r := newRig(t)
	p, ctx := r.start(), t.Context()
	for range 2 {
		first, err := p.Swap(ctx, "a.b", []byte("1"), 0)
		r.must(err)
		second, err := p.Swap(ctx, "a.b", []byte("2"), first)
		r.must(err)
		for _, stale := range []uint64{0, first} {
			_, err = p.Swap(ctx, "a.b", nil, stale)
			equal(t, "a conflict", errors.Is(err, orchestrators.ErrConflict), true)
		}
		value, version, err := p.Get(ctx, "a.b")
		r.must(err)
		equal(t, "the value", string(value), "2")
		equal(t, "the version", version, second)
		r.must(p.Delete(ctx, "a.b"))
		keys, err := p.Keys(ctx)
		r.must(err)
		equal(t, "keys", len(keys), 0)
	}
}

func TestLargeCallsStayWithinTheBudgetAndDelayNoOther(t *testing.T) {
	r := newRig(t)
	// Calls get 80 MiB of this. A backlog can take four fifths of that, and a submission of 4 MiB needs 15.
	r.memory = 176 << 20
	large, small, p := r.deploy("large", echo), r.deploy("small", echo), r.start()
	receiver := r.deploy("receiver", status(200))
	large.reroute(proxy.Route{})
	body := strings.Repeat("x", 4<<20)
	const calls = 12
	for range calls {
		r.await("there is memory to submit", func() bool {
			return p.send("POST", "/async-function/large", strings.NewReader(body), receiver.callback()).status == 202
		})
	}
	p.awaitState(p.submit("small", ""), report.CallDone)
	equal(t, "small calls", len(small.seen()), 1)
	if held := p.pools[large.id].Load().Held; held > calls/2 {
		t.Errorf("%d calls of 4 MiB are in memory", held)
	}
	large.reroute(large.route)
	for _, callback := range receiver.wait(calls) {
		equal(t, "the reply's length", len(callback.body), len(body))
	}
	client.CloseIdleConnections()
	r.await("the memory is released", func() bool { return p.server.Budget().Used() < 1<<20 })
}

func TestSettingsReachStreamsThatExist(t *testing.T) {
	r := newRig(t)
	r.deploy("fn", echo)
	old := r.start()
	r.settings.Storage.KeepResults = 2 * time.Hour
	r.start().end()
	r.queue.Stop()
	r.await("the loss is seen", func() bool { return old.Problem() != nil })
	r.queue.Restart(t)
	// One server cannot hold three replicas, and the streams are used as they are.
	r.settings.Storage.Replicas = 3
	for _, p := range []*provider{r.start(), old} {
		r.await("the queue is ready", func() bool { return p.Problem() == nil })
		p.awaitState(p.submit("fn", ""), report.CallDone)
	}
	results, err := r.jetStream().Stream(t.Context(), "faas-caravan_test_results")
	r.must(err)
	equal(t, "the later provider's setting", results.CachedInfo().Config.MaxAge, 2*time.Hour)
}

func TestLostStreamsAreMadeAgain(t *testing.T) {
	r := newRig(t)
	fn, p := r.deploy("fn", echo), r.start()
	p.awaitState(p.submit("fn", ""), report.CallDone)
	r.must(r.jetStream().DeleteStream(t.Context(), "faas-caravan_test_work"))
	r.await("a call is taken", func() bool { return p.send("POST", "/async-function/fn", nil).status == 202 })
	fn.wait(2)
}

func TestASubmissionWaitsForTheFirstConnectionToTheQueue(t *testing.T) {
	r := newRig(t)
	f := r.deploy("early", echo)
	r.launch().submit("early", "")
	f.wait(1)
}
