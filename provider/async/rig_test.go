package async_test

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
	"github.com/faas-caravan/faas-caravan/provider/serve/submit"
	"github.com/faas-caravan/faas-caravan/queue/queuetest"
)

const patience = time.Minute

// rig is a real queue, with providers and functions on loopback.
type rig struct {
	*testing.T
	queue *queuetest.Queue
	// settings and memory are given to each provider that starts.
	settings async.Settings
	memory   int64

	mu        sync.Mutex
	functions map[spec.ID]*function
	providers []*provider
}

func newRig(t *testing.T) *rig {
	t.Parallel()
	r := &rig{T: t, queue: queuetest.Start(t, "token"), functions: map[spec.ID]*function{}}
	r.settings = async.Settings{MaxBody: 8 << 20, MaxCalls: 1_000_000, Storage: storage.Config{
		URL: r.queue.URL(), Token: "token", Installation: "test", Replicas: 1, MaxBytes: 256 << 20, KeepResults: time.Hour, KeepFailures: time.Hour,
	}}
	return r
}

func (r *rig) must(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for began := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(began) > patience {
			r.Fatalf("still waiting until %s", what)
		}
	}
}

func (r *rig) jetStream() jetstream.JetStream {
	conn, err := nats.Connect(r.queue.URL(), nats.Token("token"))
	r.must(err)
	r.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	r.must(err)
	return js
}

type request struct {
	uri    string
	header http.Header
	body   string
	at     time.Time
}

// function is a server that keeps what it is sent.
type function struct {
	rig      *rig
	id       spec.ID
	url      string
	settings spec.Async
	route    proxy.Route

	mu       sync.Mutex
	requests []request
}

func (r *rig) listen(handle http.HandlerFunc) *function {
	f := &function{rig: r}
	listener := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, in *http.Request) {
		body, _ := io.ReadAll(in.Body)
		f.mu.Lock()
		f.requests = append(f.requests, request{in.RequestURI, in.Header, string(body), time.Now()})
		f.mu.Unlock()
		in.Body = io.NopCloser(strings.NewReader(string(body)))
		handle(w, in)
	}))
	r.Cleanup(listener.Close)
	f.url = listener.URL
	f.route.Endpoints = []proxy.Endpoint{{ID: "replica", Addr: netip.MustParseAddrPort(listener.Listener.Addr().String())}}
	return f
}

// deploy makes a function that is retried three times with no wait, unless change says otherwise.
func (r *rig) deploy(name string, handle http.HandlerFunc, change ...func(*function)) *function {
	f := r.listen(handle)
	f.id, f.settings = spec.ID{Name: name, Namespace: spec.DefaultNamespace}, spec.DefaultAsync
	f.settings.Retry.Attempts, f.settings.Retry.MinWait, f.settings.Retry.MaxWait = 3, 0, 0
	for _, change := range change {
		change(f)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.functions[f.id] = f
	for _, p := range r.providers {
		p.open(f)
	}
	return f
}

func concurrency(n int) func(*function) { return func(f *function) { f.settings.Concurrency = n } }

func (f *function) reroute(route proxy.Route) {
	f.rig.mu.Lock()
	defer f.rig.mu.Unlock()
	if route.Deleted {
		delete(f.rig.functions, f.id)
	}
	for _, p := range f.rig.providers {
		p.pools[f.id].Set(route)
	}
}

func (f *function) seen() []request {
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.requests)
}

func (f *function) wait(count int) []request {
	f.rig.Helper()
	f.rig.await(fmt.Sprintf("%s has had %d requests", f.id, count), func() bool { return len(f.seen()) >= count })
	return f.seen()
}

func (f *function) callback() string {
	return "X-Callback-Url: http://gateway:8080/function/" + f.id.Name
}

func echo(w http.ResponseWriter, r *http.Request) { _, _ = io.Copy(w, r.Body) }

func status(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

// gate returns a handler that answers only once open has been called.
func gate() (handle http.HandlerFunc, open func()) {
	opened := make(chan struct{})
	return func(_ http.ResponseWriter, r *http.Request) {
		select {
		case <-opened:
		case <-r.Context().Done():
		}
	}, func() { close(opened) }
}

type provider struct {
	*async.Queue
	rig    *rig
	server *server.Server
	proxy  *proxy.Proxy
	pools  map[spec.ID]*proxy.Pool
	// end cuts the calls that run.
	end func()
}

func (p *provider) open(f *function) {
	p.pools[f.id] = p.proxy.Open(f.id, proxy.Events{})
	p.pools[f.id].Set(f.route)
}

func (r *rig) start() *provider {
	r.Helper()
	p := r.launch()
	r.await("the queue is ready", func() bool { return p.Problem() == nil })
	return p
}

func (r *rig) launch() *provider {
	logger := hclog.New(&hclog.LoggerOptions{Output: r.Output()})
	p := &provider{rig: r, pools: map[spec.ID]*proxy.Pool{}, proxy: proxy.New(proxy.Config{HoldLimit: 2})}
	handler := &submit.Handler{Logger: logger, Identify: func(c *fasthttp.RequestCtx) token.Caller {
		if namespace := c.Request.Header.Peek("Token-For"); namespace != nil {
			return token.Caller{Name: "holder", Role: token.Invoke, Namespaces: []string{string(namespace)}}
		}
		return token.Caller{}
	}}
	var err error
	p.server, err = server.New(server.Config{Memory: r.memory}, func(c *fasthttp.RequestCtx) {
		if submit.Wanted(c) {
			handler.Serve(c)
		} else {
			p.proxy.Serve(c)
		}
	}, nil)
	r.must(err)
	p.Queue = async.New(async.Config{Settings: r.settings, Proxy: p.proxy, Budget: p.server.Budget(), Logger: logger, Find: r.find, Functions: r.ids})
	handler.Queue = p.Queue
	r.mu.Lock()
	r.providers = append(r.providers, p)
	for _, f := range r.functions {
		p.open(f)
	}
	r.mu.Unlock()

	r.must(p.server.Listen())
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { _ = p.server.Serve() })
	running.Go(func() { p.Run(ctx) })
	p.end = sync.OnceFunc(func() {
		cancel()
		_ = p.server.Shutdown(ctx)
		running.Wait()
	})
	r.Cleanup(p.end)
	return p
}

func (r *rig) find(_ context.Context, id spec.ID) (spec.Async, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.functions[id]; f != nil {
		return f.settings, nil
	}
	return spec.Async{}, orchestrators.Errorf(orchestrators.ErrNotFound, "function %s not found", id)
}

func (r *rig) ids() (ids []spec.ID) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id := range r.functions {
		ids = append(ids, id)
	}
	return ids
}

type reply struct {
	status int
	header http.Header
	body   string
}

var client = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 100}}

// send takes headers written "Name: value".
func (p *provider) send(method, path string, body io.Reader, headers ...string) reply {
	request, _ := http.NewRequest(method, fmt.Sprintf("http://127.0.0.1:%d%s", p.server.Port(), path), body)
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Add(name, value)
	}
	answer, err := client.Do(request)
	if err != nil {
		return reply{body: err.Error()}
	}
	defer answer.Body.Close()
	text, _ := io.ReadAll(answer.Body)
	return reply{answer.StatusCode, answer.Header, string(text)}
}

// submit wants 202, and returns the call's ID.
func (p *provider) submit(target, body string, headers ...string) string {
	p.rig.Helper()
	got := p.send(http.MethodPost, "/async-function/"+target, strings.NewReader(body), headers...)
	if got.status != http.StatusAccepted {
		p.rig.Errorf("the submission got %d %s", got.status, got.body)
	}
	return got.header.Get("X-Call-Id")
}

func (p *provider) awaitState(id string, state report.CallState) (call report.Call) {
	p.rig.Helper()
	for began := time.Now(); ; time.Sleep(10 * time.Millisecond) {
		call, err := p.Show(p.rig.Context(), async.CallName{ID: id}, true)
		if call.State == state {
			return call
		}
		if time.Since(began) > patience {
			p.rig.Fatalf("the call is %s, not %s: %s", cmp.Or(string(call.State), fmt.Sprint(err)), state, call.Reason)
		}
	}
}

func (p *provider) awaitEmpty() {
	p.rig.Helper()
	p.rig.await("the queue is empty", func() bool {
		calls, _, err := p.List(p.rig.Context(), async.Filter{Limit: 1})
		state := p.State()
		return err == nil && len(calls) == 0 && state.Backlog == report.Backlog{} && state.Bytes == 0
	})
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %.200v, want %.200v", what, fmt.Sprint(got), fmt.Sprint(want))
	}
}
