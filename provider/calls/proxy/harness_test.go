package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

// patience bounds every wait for something that must happen.
const patience = 10 * time.Second

var fn = spec.ID{Name: "fn", Namespace: spec.DefaultNamespace}

// rig is a proxy behind the real server, with the function fn.
type rig struct {
	*Pool
	t      testing.TB
	addr   string
	url    string
	client *http.Client
}

func newRig(t testing.TB, config Config, events Events) *rig {
	return newRigOn(t, server.Config{}, config, events)
}

func newRigOn(t testing.TB, listener server.Config, config Config, events Events) *rig {
	proxy := New(config)
	s, err := server.New(listener, proxy.Serve, func(ctx *fasthttp.RequestCtx) { ctx.NotFound() })
	must.OK(t, err)
	must.OK(t, s.Listen())
	go func() { _ = s.Serve() }()
	r := &rig{Pool: proxy.Open(fn, events), t: t, addr: fmt.Sprint("127.0.0.1:", s.Port())}
	r.url = "http://" + r.addr + "/function/fn"
	r.client = &http.Client{
		Timeout:       patience,
		Transport:     &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 256},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(func() {
		r.awaitLoad(0, 0)
		r.client.CloseIdleConnections()
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.Shutdown(now)
	})
	return r
}

// rigFor routes fn to one replica.
func rigFor(t testing.TB, handler http.HandlerFunc) *rig {
	only := replicaOf(t, "a", handler)
	r := newRig(t, Config{}, Events{})
	r.route(only)
	return r
}

func (r *rig) route(endpoints ...Endpoint) { r.Set(Route{Endpoints: endpoints}) }

func replicaOf(t testing.TB, id orchestrators.ReplicaID, handler http.HandlerFunc) Endpoint {
	s := httptest.NewServer(handler)
	t.Cleanup(func() {
		s.CloseClientConnections()
		s.Close()
	})
	return endpointOf(id, s.Listener)
}

// rawReplica runs serve for each connection, after the first request's header.
func rawReplica(t testing.TB, serve func(net.Conn, *bufio.Reader)) Endpoint {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must.OK(t, err)
	t.Cleanup(func() { _ = l.Close() })
	go func() {
		for {
			conn, err := l.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				in := bufio.NewReader(conn)
				if _, err := http.ReadRequest(in); err == nil {
					serve(conn, in)
				}
			}()
		}
	}()
	return endpointOf("a", l)
}

// rigSaying routes fn to a replica that sends reply and closes.
func rigSaying(t testing.TB, reply string) *rig {
	r := newRig(t, Config{}, Events{})
	r.route(rawReplica(t, func(conn net.Conn, _ *bufio.Reader) { _, _ = io.WriteString(conn, reply) }))
	return r
}

func endpointOf(id orchestrators.ReplicaID, l net.Listener) Endpoint {
	return Endpoint{ID: id, Addr: netip.MustParseAddrPort(l.Addr().String())}
}

func say(text string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, text) }
}

func echo(w http.ResponseWriter, r *http.Request) {
	control := http.NewResponseController(w)
	_ = control.EnableFullDuplex()
	buffer := make([]byte, 32<<10)
	for {
		n, err := r.Body.Read(buffer)
		_, _ = w.Write(buffer[:n])
		_ = control.Flush()
		if err != nil {
			return
		}
	}
}

func hang(_ http.ResponseWriter, r *http.Request) {
	_, _ = io.Copy(io.Discard, r.Body)
	<-r.Context().Done()
}

// answer is a whole reply, or how reading it failed.
type answer struct {
	*http.Response
	body string
	err  error
}

func answerOf(response *http.Response, err error) answer {
	if err != nil {
		return answer{Response: &http.Response{}, err: err}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return answer{response, string(body), err}
}

func (a answer) want(t testing.TB, status int, body string) {
	t.Helper()
	if a.err != nil || a.StatusCode != status || a.body != body {
		t.Fatalf("got %d %.200q (%d bytes, error %v), want %d %.200q", a.StatusCode, a.body, len(a.body), a.err, status, body)
	}
}

func (r *rig) get(path string) answer { return answerOf(r.client.Get(r.url + path)) }

func (r *rig) post(body io.Reader) answer { return answerOf(r.client.Post(r.url, "", body)) }

func (r *rig) getLater(path string) <-chan answer {
	result := make(chan answer, 1)
	go func() { result <- r.get(path) }()
	return result
}

// inChunks hides a body's length, as the gateway does.
func inChunks(body string) io.Reader { return io.MultiReader(strings.NewReader(body)) }

// wire is a caller that writes its own bytes.
type wire struct {
	net.Conn
	in *bufio.Reader
}

func (r *rig) send(request string) wire {
	conn, err := net.Dial("tcp", r.addr)
	must.OK(r.t, err)
	r.t.Cleanup(func() { _ = conn.Close() })
	must.OK(r.t, conn.SetDeadline(time.Now().Add(patience)))
	_, err = io.WriteString(conn, request)
	must.OK(r.t, err)
	return wire{conn, bufio.NewReader(conn)}
}

func (w wire) answer() answer { return answerOf(http.ReadResponse(w.in, nil)) }

func (r *rig) awaitLoad(inFlight, held int) {
	r.t.Helper()
	eventually(r.t, fmt.Sprintf("%d in flight and %d held", inFlight, held), func() bool {
		load := r.Load()
		return load.InFlight == inFlight && load.Held == held
	})
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("never saw %s", what)
		}
	}
}

func receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case value := <-from:
		return value
	case <-time.After(patience):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func expect(t testing.TB, from io.Reader, want string) {
	t.Helper()
	got := make([]byte, len(want))
	_, err := io.ReadFull(from, got)
	must.OK(t, err)
	equal(t, string(got), want)
}

func equal[T comparable](t testing.TB, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("got %v, want %v", got, want)
	}
}
