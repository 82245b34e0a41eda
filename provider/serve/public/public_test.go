package public

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/valyala/fasthttp"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/domains"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

func route(path, function string) domains.Route {
	return domains.Route{Path: path, Function: spec.ID{Name: function, Namespace: "shop"}}
}

var testHosts = map[string]domains.Host{
	"example.test": {Routes: []domains.Route{route("/api/v2", "v2"), route("/api", "api"), route("", "site")}},
	"paths.test":   {Routes: []domains.Route{route("/private", "private"), route("/asleep", "asleep"), route("/api", "api")}},
	"pending.test": {},
}

// seen is a call as its function got it.
type seen struct {
	Function, Target string
	Header           http.Header
}

// rig is the handler between the real server and the real proxy.
type rig struct {
	t     *testing.T
	ports []int
}

const plain, asIfTLS = 1, 2

func newRig(t *testing.T, h Handler) *rig {
	calls := proxy.New(proxy.Config{HoldTimeout: 50 * time.Millisecond})
	replica := func(name string) proxy.Endpoint {
		s := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Upgrade") == "" {
				_ = json.NewEncoder(w).Encode(seen{name, r.RequestURI, r.Header})
			} else if socket, err := websocket.Accept(w, r, nil); err == nil {
				_ = socket.Close(websocket.StatusNormalClosure, name+" "+r.RequestURI)
			}
		}))
		t.Cleanup(s.Close)
		return proxy.Endpoint{ID: orchestrators.ReplicaID(name), Workload: orchestrators.WorkloadID(name), Addr: netip.MustParseAddrPort(s.Listener.Addr().String())}
	}
	for _, name := range []string{"site", "v2", "private", "hidden"} {
		calls.Open(route("", name).Function, proxy.Events{}).Set(proxy.Route{Private: name == "private", Endpoints: []proxy.Endpoint{replica(name)}})
	}
	// Its new revision is at a step of 0%.
	calls.Open(route("", "api").Function, proxy.Events{}).Set(proxy.Route{
		Endpoints: []proxy.Endpoint{replica("api"), replica("canary")}, Trial: &proxy.Trial{Old: "api", New: "canary", Rules: judge.Rules{Stages: 1}},
	})
	calls.Open(route("", "asleep").Function, proxy.Events{}).Set(proxy.Route{Cause: "the image is missing"})
	h.Hosts, h.Call = func() map[string]domains.Host { return testHosts }, calls.ServePublic
	s, err := server.New(server.Config{Others: []server.Port{
		{Handler: func(c *fasthttp.RequestCtx) { h.Serve(c, false) }}, {Handler: func(c *fasthttp.RequestCtx) { h.Serve(c, true) }},
	}}, calls.Serve, func(c *fasthttp.RequestCtx) { c.SetBodyString("the API") })
	must.OK(t, err)
	must.OK(t, s.Listen())
	go func() { _ = s.Serve() }()
	t.Cleanup(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.Shutdown(now)
	})
	return &rig{t, s.Ports()}
}

// send writes the bytes as they are, and returns all that comes back.
func (r *rig) send(port int, request string) string {
	conn, err := net.Dial("tcp", fmt.Sprint("127.0.0.1:", r.ports[port]))
	must.OK(r.t, err)
	defer conn.Close()
	must.OK(r.t, conn.SetDeadline(time.Now().Add(10*time.Second)))
	fmt.Fprint(conn, request)
	all, err := io.ReadAll(conn)
	must.OK(r.t, err)
	return string(all)
}

// get sums a reply up as "FUNCTION TARGET" if a function gave it, and otherwise as "STATUS LOCATION" or "STATUS BODY".
func (r *rig) get(port int, host, target string, headers ...string) (summary string, got seen) {
	raw := r.send(port, fmt.Sprintf("GET %s HTTP/1.1\r\nHost: %s\r\n%s\r\n\r\n", target, host, strings.Join(append(headers, "Connection: close"), "\r\n")))
	reply, err := http.ReadResponse(bufio.NewReader(strings.NewReader(raw)), nil)
	must.OK(r.t, err)
	defer reply.Body.Close()
	body := must.Value(io.ReadAll(reply.Body))
	switch location := reply.Header.Get("Location"); {
	case json.Unmarshal(body, &got) == nil:
		return got.Function + " " + got.Target, got
	case location != "":
		return fmt.Sprint(reply.StatusCode, " ", location), got
	}
	return fmt.Sprint(reply.StatusCode, " ", string(body)), got
}

func (r *rig) want(port int, answers map[string]string, headers ...string) {
	r.t.Helper()
	for request, want := range answers {
		host, target, _ := strings.Cut(request, " ")
		if got, _ := r.get(port, host, target, headers...); got != want && (len(want) != 3 || !strings.HasPrefix(got, want)) {
			r.t.Errorf("%s: got %q, want %q", request, got, want)
		}
	}
}

func TestOnlyDeclaredDomainsAreServed(t *testing.T) {
	t.Parallel()
	newRig(t, Handler{}).want(plain, map[string]string{
		"example.test /":                          "site /",
		"EXAMPLE.Test.:8000 /a%20b/c//d?q=%2F..":  "site /a%20b/c//d?q=%2F..",
		"example.test /api":                       "api /",
		"example.test /api?q":                     "api /?q",
		"example.test /api/":                      "api /",
		"example.test /api/a%2Fb;c":               "api /a%2Fb;c",
		"example.test /api/v2/x":                  "v2 /x",
		"example.test /api/v22":                   "api /v22",
		"example.test /apix":                      "site /apix",
		"example.test /API":                       "site /API",
		"example.test /.well-known/x":             "site /.well-known/x",
		"example.test /system/functions":          "site /system/functions",
		"example.test /function/hidden.shop":      "site /function/hidden.shop",
		"example.test http://Example.test:80/api": "api /",
		"example.test http://example.test?q":      "site /?q",

		"example.test http://paths.test/":  "404",
		"paths.test /":                     "404",
		"paths.test /apix":                 "404",
		"paths.test /function/hidden.shop": "404",
		"paths.test /async-function/api":   "404",
		"paths.test /system/functions":     "404",
		"pending.test /":                   "404",
		"127.0.0.1 /healthz":               "404",
		"[::1]:80 /metrics":                "404",
		"www.example.test /":               "404",
		"example.test.. /":                 "404",

		"example.test /api/../x":                   "400",
		"example.test /x/../api":                   "400",
		"example.test /api/%2e%2E/x":               "400",
		"example.test /api/..%2fx":                 "400",
		"example.test /api/..;/x":                  "400",
		`example.test /api/..\x`:                   "400",
		"example.test /api/./v2":                   "400",
		"example.test //api":                       "400",
		"example.test /api//v2":                    "400",
		"example.test /api%2Fx":                    "400",
		"example.test /%61pi":                      "400",
		"example.test /api;x":                      "400",
		"example.test /api#x":                      "400",
		"example.test *":                           "400",
		"example.test ftp://example.test/":         "400",
		"example.test http://example.test@other/x": "400",

		"paths.test /private": "401",
		"paths.test /asleep":  "503 service unavailable\n",
	}, proxy.HeaderAsync+": true", "X-Caravan-Revision: newest")
}

func TestAPathLeadsToOneFunctionHoweverItIsTidied(t *testing.T) {
	t.Parallel()
	routes := testHosts["example.test"].Routes
	pieces := rapid.SampledFrom([]string{"/", "/", "/api", "/v2", "api", "x", ".", "..", "%2f", "%2E", "%61", "%76", "pi", "2", "%25"})
	rapid.Check(t, func(t *rapid.T) {
		sent := "/" + strings.TrimPrefix(strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, "pieces"), ""), "/")
		got, rest, err := match(routes, sent)
		if err != nil {
			return
		}
		cleaned := path.Clean(must.Value(url.PathUnescape(sent)))
		for _, want := range routes {
			if strings.HasPrefix(cleaned+"/", want.Path+"/") {
				if got != want || got.Path+rest != sent {
					t.Fatalf("%s went to %v with %q, but %s goes to %v", sent, got, rest, cleaned, want)
				}
				return
			}
		}
	})
}

func TestForwardedHeadersCountOnlyFromATrustedProxy(t *testing.T) {
	t.Parallel()
	sent := []string{
		"x-forwarded-for: 192.0.2.1", "X-Forwarded-Host: other.test", "X-Forwarded-Proto: https", "X-Forwarded-Port: 1", "X-Forwarded-Prefix: /no",
		"Forwarded: for=192.0.2.1", "X-Real-IP: 192.0.2.1", "X_Forwarded_For: 192.0.2.2", "X-Caravan-Revision: newest", "X-Caravan-Caller: admin", "X-Other: kept",
	}
	stranger, trusting := newRig(t, Handler{Trusted: Proxies{netip.MustParsePrefix("10.0.0.0/8")}}), newRig(t, Handler{Trusted: Proxies{netip.MustParsePrefix("127.0.0.0/8")}})
	check := func(r *rig, port int, headers []string, want string) {
		t.Helper()
		_, got := r.get(port, "example.test", "/api", headers...)
		got.Header.Del("X-Call-Id")
		got.Header.Del("X-Start-Time")
		if fmt.Sprint(got.Header) != "map["+want+"]" {
			t.Errorf("got  %v\nwant map[%s]", got.Header, want)
		}
	}
	own := "X-Forwarded-For:[127.0.0.1] X-Forwarded-Host:[example.test] X-Forwarded-Prefix:[/api] X-Forwarded-Proto:"
	check(stranger, plain, sent, own+"[http] X-Other:[kept]")
	check(stranger, asIfTLS, nil, own+"[https]")
	check(trusting, plain, nil, own+"[http]")
	check(trusting, plain, sent, "Forwarded:[for=192.0.2.1] X-Forwarded-For:[192.0.2.1] X-Forwarded-Host:[other.test] X-Forwarded-Port:[1] "+
		"X-Forwarded-Prefix:[/api] X-Forwarded-Proto:[https] X-Other:[kept] X-Real-Ip:[192.0.2.1]")
}

func TestPlainRequestsAreRedirectedUnlessTheyAreChallenges(t *testing.T) {
	t.Parallel()
	r := newRig(t, Handler{TLSPort: 8443, Challenge: func(w http.ResponseWriter, r *http.Request) bool {
		pending := path.Base(r.URL.Path) == "pending"
		if pending {
			fmt.Fprint(w, "proof for ", r.Host)
		}
		return pending
	}})
	r.want(plain, map[string]string{
		"Example.test /a%20b?q":                             "308 https://example.test/a%20b?q",
		"example.test:80 //other.test":                      "308 https://example.test//other.test",
		"example.test:8000 /":                               "308 https://example.test:8443/",
		"other.test /":                                      "404",
		"Pending.test. /.well-known/acme-challenge/pending": "200 proof for pending.test",
		"other.test /.well-known/acme-challenge/pending":    "404",
	}, "X-Forwarded-Proto: https")
	r.want(asIfTLS, map[string]string{"example.test /.well-known/acme-challenge/other": "site /.well-known/acme-challenge/other"})

	behindProxy := newRig(t, Handler{TLSPort: 443, Trusted: Proxies{netip.MustParsePrefix("127.0.0.1/32")}})
	behindProxy.want(plain, map[string]string{"example.test /": "site /"}, "X-Forwarded-Proto: https")
	behindProxy.want(plain, map[string]string{"example.test:8000 /": "308 https://example.test/"}, "X-Forwarded-Proto: http")
}

func TestAWebSocketOpensOnADomain(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
	defer cancel()
	address := fmt.Sprintf("ws://127.0.0.1:%d/api/v2/feed", newRig(t, Handler{}).ports[plain])
	socket, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{Host: "example.test"}) //nolint:bodyclose // the socket owns it
	must.OK(t, err)
	if _, _, err := socket.Read(ctx); !strings.Contains(fmt.Sprint(err), "v2 /feed") {
		t.Errorf("got %v", err)
	}
}

func TestARefusedBodyIsNotTakenForARequest(t *testing.T) {
	t.Parallel()
	body := strings.Repeat("GET / HTTP/1.1\r\nHost: example.test\r\n\r\n", 1000)
	got := newRig(t, Handler{}).send(plain, fmt.Sprintf("POST / HTTP/1.1\r\nHost: other.test\r\nContent-Length: %d\r\n\r\n%s", len(body), body))
	if strings.Count(got, "HTTP/1.1 ") != 1 || !strings.HasPrefix(got, "HTTP/1.1 404") {
		t.Errorf("got %.500q", got)
	}
}
