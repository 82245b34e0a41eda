package console_test

import (
	"bufio"
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"
	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
	"github.com/faas-caravan/faas-caravan/provider/serve/metrics"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
	"github.com/faas-caravan/faas-caravan/queue/queuetest"
)

const (
	user, password = "admin", "a pass:word & more"
	patience       = 30 * time.Second
	// markup is text that would run, or end an event, wherever it was not kept as text.
	markup = `"'><img id=injected src=x onerror=alert(1)></pre>`
)

// rig is whole providers on the fake cluster, with real ports of the loopback. One server stands for all replicas.
type rig struct {
	testing.TB
	cluster  *memory.Cluster
	replicas *httptest.Server
	queueURL string
	client   *http.Client

	mu sync.Mutex
	// ports maps those of the settings to the ones that the system chose.
	ports   map[int]int
	started int
	log     strings.Builder
	// seen is the requests that functions have had, with their headers.
	seen []string
}

// node is one provider.
type node struct {
	*rig
	api, console, metrics string
	stop                  func()
}

func newRig(t testing.TB) *rig {
	r := &rig{TB: t, ports: map[int]int{}, client: &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: true}}}
	size := orchestrators.Resources{MemoryBytes: 1 << 40, MilliCPU: 1 << 30}
	r.cluster = memory.NewCluster(memory.Config{Nodes: []memory.Node{{Name: "node-a", Size: size}, {Name: "node-b", Size: size}}, Images: map[string]memory.Image{
		"one":     {Lines: []string{"listening", markup + "\r\r" + `data: "forged"`}},
		"two":     {Lines: []string{"listening again"}},
		"crashes": {ExitCode: 3, Lines: []string{"panic: " + markup}},
	}})
	r.replicas = httptest.NewServer(http.HandlerFunc(r.serveFunction))
	t.Cleanup(r.replicas.Close)
	return r
}

// withQueue gives later providers a real queue.
func (r *rig) withQueue() *rig {
	r.queueURL = queuetest.Start(r, "").URL()
	return r
}

func (r *rig) serveFunction(w http.ResponseWriter, request *http.Request) {
	if strings.HasPrefix(request.URL.Path, "/_/") {
		return
	}
	body, _ := io.ReadAll(request.Body)
	seen := fmt.Sprintf("%s %s %v %s", request.Method, request.RequestURI, request.Header, body)
	r.mu.Lock()
	r.seen = append(r.seen, seen)
	r.mu.Unlock()
	switch request.URL.Path {
	case "/fail":
		http.Error(w, "it failed", http.StatusInternalServerError)
	case "/hang":
		<-request.Context().Done()
	case "/large":
		_, _ = io.WriteString(w, strings.Repeat("x", 1<<20))
	case "/page":
		w.Header().Set("Content-Type", "text/html")
		w.Header().Set("Set-Cookie", "session=from-a-function; Path=/")
		w.Header().Set("X-Markup", markup)
		_, _ = io.WriteString(w, "<!doctype html><body>"+strings.Replace(markup, "onerror", "title", 1))
	default:
		_, _ = io.WriteString(w, seen)
	}
}

func (r *rig) functionsSaw() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return strings.Join(r.seen, "\n")
}

// Write takes the providers' logs.
func (r *rig) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.Write(p)
}

func (r *rig) logged() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.log.String()
}

func (r *rig) Listen(port int, _ bool) (socket.Listener, error) {
	listener, err := socket.TCP{}.Listen(0, false)
	if err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.ports[port] = listener.Addr().(*net.TCPAddr).Port
	}
	return listener, err
}

func (r *rig) realPort(port int) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ports[port]
}

var loopback = netip.MustParseAddr("127.0.0.1")

func (r *rig) Dial(ctx context.Context, addr netip.AddrPort) (socket.Conn, error) {
	if addr.Addr() == loopback {
		port := r.realPort(int(addr.Port()))
		if port == 0 {
			return nil, syscall.ECONNREFUSED
		}
		return socket.TCP{}.Dial(ctx, netip.AddrPortFrom(loopback, uint16(port)))
	}
	running, err := r.cluster.DialReplica(ctx, addr)
	if err != nil {
		return nil, err
	}
	_ = running.Close()
	return socket.TCP{}.Dial(ctx, r.replicas.Listener.Addr().(*net.TCPAddr).AddrPort())
}

func (*rig) Resolve(_ context.Context, image string) (spec.Image, error) {
	return spec.Image{Reference: image, Pinned: true}, nil
}

func (*rig) Login(string) (*orchestrators.RegistryLogin, error) { return nil, nil }

// start returns a provider that is ready.
func (r *rig) start(changes ...func(*provider.Config)) node {
	r.started++
	port, logger := 10*r.started, hclog.New(&hclog.LoggerOptions{Output: r})
	config := provider.Config{
		Driver: r.cluster.Driver("test"), Images: r, Network: r, Metrics: metrics.New(), Logger: logger, Release: "1.2.3",
		Server: server.Config{Port: port, WriteTimeout: time.Minute, Logger: logger}, MetricsPort: port + 1, AdvertiseAddress: loopback,
		Credentials: &auth.BasicAuthCredentials{User: user, Password: password}, HoldTimeout: time.Minute, HoldLimit: 100, ShutdownTimeout: time.Millisecond,
		Console: provider.Console{Port: port + 2, Examine: func(context.Context) []orchestrators.Finding {
			return []orchestrators.Finding{orchestrators.Passed("engine", "it answers"), orchestrators.Warning("managers", "there are two"+markup, "add a third")}
		}},
		Async: async.Settings{MaxBody: 1 << 20, MaxCalls: 1000, Storage: storage.Config{
			URL: r.queueURL, Installation: "test", Replicas: 1, MaxBytes: 16 << 20, KeepResults: time.Hour, KeepFailures: time.Hour,
		}},
	}
	for _, change := range changes {
		change(&config)
	}
	p := must.Value(provider.New(config))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- p.Run(ctx) }()
	n := node{rig: r, stop: sync.OnceFunc(func() {
		cancel()
		must.OK(r, <-ended)
	})}
	r.Cleanup(n.stop)

	scheme := "http"
	if config.Server.TLSCertFile != "" {
		scheme = "https"
	}
	at := func(scheme string, port int) string {
		return fmt.Sprintf("%s://127.0.0.1:%d", scheme, r.realPort(port))
	}
	r.await("the provider is ready", func() bool {
		return r.realPort(port) != 0 && r.send("GET", at("http", port+1)+"/healthz", "").status == http.StatusOK
	})
	n.api, n.metrics, n.console = at(scheme, port), at("http", port+1), at(scheme, port+2)
	return n
}

func (r *rig) trust(config *tls.Config) {
	r.client.Transport.(*http.Transport).TLSClientConfig = config
}

func (r *rig) await(what string, done func() bool) {
	r.Helper()
	for began := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(began) > patience {
			r.Fatalf("still waiting until %s; the providers logged:\n%s", what, r.logged())
		}
	}
}

type answer struct {
	status int
	header http.Header
	body   string
}

// open takes headers written "Name: value".
func (r *rig) open(method, url, body string, headers ...string) *http.Response {
	r.Helper()
	request := must.Value(http.NewRequest(method, url, strings.NewReader(body)))
	for _, header := range headers {
		name, value, _ := strings.Cut(header, ": ")
		request.Header.Set(name, value)
	}
	reply, err := r.client.Do(request)
	must.OK(r, err)
	return reply
}

func (r *rig) send(method, url, body string, headers ...string) answer {
	r.Helper()
	reply := r.open(method, url, body, headers...)
	defer reply.Body.Close()
	return answer{reply.StatusCode, reply.Header, string(must.Value(io.ReadAll(reply.Body)))}
}

// want checks the status, and that the body holds each phrase.
func (r *rig) want(got answer, status int, phrases ...string) answer {
	r.Helper()
	if got.status != status {
		r.Fatalf("got %d %.500s; want %d", got.status, got.body, status)
	}
	r.holds(got.body, phrases...)
	return got
}

// holds checks that the phrases are in the text, in that order.
func (r *rig) holds(text string, phrases ...string) {
	r.Helper()
	if missing := firstMissing(text, phrases); missing != "" {
		r.Fatalf("%q is missing or out of order in:\n%s", missing, text)
	}
}

func firstMissing(text string, phrases []string) string {
	for _, phrase := range phrases {
		var found bool
		if _, text, found = strings.Cut(text, phrase); !found {
			return phrase
		}
	}
	return ""
}

func (r *rig) lacks(text string, phrases ...string) {
	r.Helper()
	for _, phrase := range phrases {
		if strings.Contains(text, phrase) {
			r.Fatalf("%q is in:\n%s", phrase, text)
		}
	}
}

// manage uses the API with the password.
func (n node) manage(method, path, body string) string {
	n.Helper()
	address := strings.Replace(n.api, "//", "//"+url.UserPassword(user, password).String()+"@", 1)
	got := n.send(method, address+path, body)
	if got.status >= http.StatusMultipleChoices {
		n.Fatalf("%s %s: %d %s", method, path, got.status, got.body)
	}
	return got.body
}

// deploy creates a function with POST, or updates it with PUT. An option is env=, secret=, or an annotation.
func (n node) deploy(method, name, image string, options ...string) {
	n.Helper()
	id, annotations := must.Value(spec.ParseQualifiedID(name, "")), map[string]string{"com.openfaas.rollout.observe": "0s"}
	d := types.FunctionDeployment{Service: id.Name, Namespace: id.Namespace, Image: image, Annotations: &annotations}
	for _, option := range options {
		switch key, value, _ := strings.Cut(option, "="); key {
		case "env":
			d.EnvVars = map[string]string{"setting": value}
		case "secret":
			d.Secrets = []string{value}
		default:
			annotations[key] = value
		}
	}
	n.manage(method, "/system/functions", string(must.Value(json.Marshal(d))))
}

func (n node) status(name string) (status api.FunctionStatus) {
	must.OK(n, json.Unmarshal([]byte(n.manage("GET", "/system/function/"+name+"?history=1", "")), &status))
	return status
}

// deployed is deploy, and waits until the rollout is complete or is at a step with its replicas.
func (n node) deployed(method, name, image string, options ...string) {
	n.Helper()
	n.deploy(method, name, image, options...)
	n.await(name+" is rolled out", func() bool {
		rollout := n.status(name).Rollout
		return rollout.State == "complete" || strings.Contains(rollout.Reason, "waiting for rollout promote")
	})
}

func (n node) addNamespace(name string) {
	n.manage("POST", "/system/namespace/", `{"name":"`+name+`"}`)
}

// newToken names it for its role.
func (n node) newToken(role, namespace string) string {
	var made api.NewToken
	request := fmt.Sprintf(`{"name":"%s-token","role":%[1]q,"namespaces":[%q]}`, role, namespace)
	must.OK(n, json.Unmarshal([]byte(n.manage("POST", "/system/tokens", request)), &made))
	return string(made.Token)
}

// visitor does what the console's script does.
type visitor struct {
	node
	session string
}

func (n node) tryLogin(secret string) answer {
	return visitor{n, "none"}.post("/login", "secret", secret)
}

func (n node) logIn(secret string) visitor {
	n.Helper()
	return visitor{n, n.want(n.tryLogin(secret), http.StatusOK).body}
}

func (v visitor) header() string { return "X-Caravan-Session: " + v.session }

// post takes a form's names and values in turn.
func (v visitor) post(path string, fields ...string) answer {
	form := url.Values{}
	for i := 0; i < len(fields); i += 2 {
		form.Set(fields[i], fields[i+1])
	}
	return v.send("POST", v.console+path, form.Encode(), v.header())
}

type stream struct {
	*rig
	io.Closer
	lines *bufio.Reader
}

func (v visitor) follow(path string) stream {
	v.Helper()
	reply := v.open("GET", v.console+path, "", v.header())
	v.Cleanup(func() { _ = reply.Body.Close() })
	if reply.StatusCode != http.StatusOK {
		v.Fatalf("%s: %s %s", path, reply.Status, must.Value(io.ReadAll(reply.Body)))
	}
	return stream{v.rig, reply.Body, bufio.NewReader(reply.Body)}
}

// next returns an event's data, which is JSON.
func (s stream) next() (string, error) {
	for {
		line, err := s.lines.ReadString('\n')
		if data, found := strings.CutPrefix(line, "data: "); found || err != nil {
			return data, err
		}
	}
}

func (s stream) nextPage() (html string) {
	s.Helper()
	data, err := s.next()
	must.OK(s, err)
	must.OK(s, json.Unmarshal([]byte(data), &html))
	return html
}

// page returns it as HTML.
func (v visitor) page(path string) string {
	v.Helper()
	s := v.follow("/live" + path)
	defer s.Close()
	return s.nextPage()
}

var tags = regexp.MustCompile(`<[^>]*>`)

func textOf(html string) string {
	return strings.Join(strings.Fields(tags.ReplaceAllString(html, " ")), " ")
}

// sees follows a page until its text has the phrases, in that order, and returns it as HTML.
func (v visitor) sees(path string, phrases ...string) (html string) {
	v.Helper()
	s := v.follow("/live" + path)
	defer s.Close()
	for html == "" || firstMissing(textOf(html), phrases) != "" {
		data, err := s.next()
		if err != nil {
			v.Fatalf("%s never showed %q (%v); it was last:\n%s", path, firstMissing(textOf(html), phrases), err, textOf(html))
		}
		must.OK(v, json.Unmarshal([]byte(data), &html))
	}
	return html
}
