package api

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/access"
)

const user, password = "admin", "pass:word"

// control notes each call as a line of text, and answers from its fields.
type control struct {
	mu        sync.Mutex
	calls     []string
	err       error
	revoked   atomic.Bool
	functions []report.Function
	// unfollowed gets a value when a read of logs that followed has ended.
	unfollowed chan struct{}
}

func (c *control) note(format string, args ...any) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.calls = append(c.calls, fmt.Sprintf(format, args...))
	return c.err
}

func (c *control) fail(err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.err = err
}

func (c *control) taken() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	calls := strings.Join(c.calls, "; ")
	c.calls = nil
	return calls
}

func (c *control) Deploy(_ context.Context, id spec.ID, s *spec.Spec) error {
	c.mu.Lock()
	c.functions = []report.Function{{ID: id, Spec: s, Replicas: 2, AvailableReplicas: 1, Invocations: 7}}
	c.mu.Unlock()
	return c.note("deploy %s %s", id, s.Image)
}

func (c *control) Update(_ context.Context, id spec.ID, s *spec.Spec) error {
	return c.note("update %s %s", id, s.Image)
}

func (c *control) Undo(_ context.Context, id spec.ID, to int) (int, error) {
	return 4, c.note("undo %s %d", id, to)
}

func (c *control) Promote(_ context.Context, id spec.ID) (int, error) {
	return 5, c.note("promote %s", id)
}

func (c *control) Abort(_ context.Context, id spec.ID) (int, error) { return 5, c.note("abort %s", id) }

func (c *control) Scale(_ context.Context, id spec.ID, replicas int) error {
	return c.note("scale %s %d", id, replicas)
}

func (c *control) Delete(_ context.Context, id spec.ID) error { return c.note("delete %s", id) }

func (c *control) Status(_ context.Context, id spec.ID) (report.Function, error) {
	functions, err := c.List(id.Namespace)
	for _, f := range functions {
		if f.ID == id {
			return f, err
		}
	}
	return report.Function{}, orchestrators.Errorf(orchestrators.ErrNotFound, "function %s not found", id)
}

func (c *control) List(string) ([]report.Function, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.functions, c.err
}

func (c *control) All() []report.Function {
	functions, _ := c.List("")
	return slices.Clone(functions)
}

func (c *control) Replicas(context.Context, spec.ID) ([]report.Replica, error) {
	return []report.Replica{{ID: "r1", Reason: "pulling"}}, nil
}

func (c *control) History(context.Context, spec.ID) ([]report.Revision, error) {
	return nil, nil
}

func (c *control) CreateSecret(_ context.Context, id spec.ID, value []byte) error {
	return c.note("create secret %s %q", id, value)
}

func (c *control) UpdateSecret(_ context.Context, id spec.ID, value []byte) error {
	return c.note("update secret %s %q", id, value)
}

func (c *control) DeleteSecret(_ context.Context, id spec.ID) error {
	return c.note("delete secret %s", id)
}

func (c *control) Secrets(string) ([]string, error) { return []string{"tls.key"}, nil }

func (c *control) CreateNamespace(_ context.Context, n spec.Namespace) error {
	return c.note("create namespace %v", n)
}

func (c *control) UpdateNamespace(_ context.Context, n spec.Namespace) error {
	return c.note("update namespace %v", n)
}

func (c *control) DeleteNamespace(_ context.Context, name string) error {
	return c.note("delete namespace %s", name)
}

func (c *control) Namespace(_ context.Context, name string) (spec.Namespace, error) {
	return spec.Namespace{Name: name, Labels: map[string]string{"team": "a"}}, nil
}

func (c *control) Namespaces() ([]string, error) { return []string{spec.DefaultNamespace}, nil }

func (c *control) LogOrigin(_ context.Context, id spec.ID, _ int) (logs.Places, error) {
	return logs.Places{Owner: "owner"}, c.note("logs %s", id)
}

func (c *control) LogSources(context.Context, orchestrators.Owner) ([]orchestrators.LogSource, error) {
	return []orchestrators.LogSource{{Workload: "owner-aaaaaa", Replica: "r1"}}, nil
}

func (c *control) ReadLogs(ctx context.Context, query orchestrators.LogQuery, emit func(orchestrators.LogLine) error) error {
	text := fmt.Sprintf("tail %d since %s \xff\n", query.Tail, query.Since.UTC().Format(time.TimeOnly))
	err := emit(orchestrators.LogLine{Time: time.Unix(60, 0).UTC(), Text: text})
	if query.Follow {
		<-ctx.Done()
		c.unfollowed <- struct{}{}
	}
	return err
}

func newAPI(c *control, adjust ...func(*Config)) *API {
	config := Config{
		Control: c, Logs: logs.New(c, c, hclog.NewNullLogger()), WritesBy: func(string) Writes { return c }, Tokens: c, Queue: queue{c},
		Guard:        access.New(&auth.BasicAuthCredentials{User: user, Password: password}, c, hclog.NewNullLogger()),
		Orchestrator: "swarm", Release: "1.2.3", Commit: "abc", Ready: func() error { return nil }, Logger: hclog.NewNullLogger(),
	}
	for _, change := range adjust {
		change(&config)
	}
	return New(config)
}

// served is an API on a real port.
type served struct {
	*control
	t   *testing.T
	url string
}

func serve(t *testing.T, adjust ...func(*Config)) served {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	c := &control{unfollowed: make(chan struct{}, 1)}
	server := &fasthttp.Server{Handler: newAPI(c, adjust...).Serve, StreamRequestBody: true}
	go func() { _ = server.Serve(listener) }()
	return served{c, t, "http://" + listener.Addr().String()}
}

// request builds "METHOD TARGET BODY" with the login. The body is chunked, as the gateway sends it.
func (s served) request(line string) *http.Request {
	parts := append(strings.SplitN(line, " ", 3), "")
	request, err := http.NewRequestWithContext(s.t.Context(), parts[0], s.url+parts[1], io.MultiReader(strings.NewReader(parts[2])))
	if err != nil {
		s.t.Fatal(err)
	}
	request.SetBasicAuth(user, password)
	return request
}

// send returns "STATUS BODY".
func (s served) send(request *http.Request) string {
	s.t.Helper()
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		s.t.Fatal(err)
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		s.t.Fatal(err)
	}
	return strings.TrimSpace(fmt.Sprint(response.StatusCode, " ", string(body)))
}

func (s served) do(line string) string {
	s.t.Helper()
	return s.send(s.request(line))
}
