package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
	"unicode"

	"github.com/alecthomas/kong"
	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// gateway gives its answers, each "STATUS BODY", in turn, and then the last for ever.
type gateway struct {
	url      string
	mu       sync.Mutex
	requests []string
}

func startGateway(t *testing.T, answers ...string) *gateway {
	isolate(t)
	g := &gateway{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		g.mu.Lock()
		defer g.mu.Unlock()
		var status int
		answer := answers[min(len(g.requests), len(answers)-1)]
		body, _ := io.ReadAll(r.Body)
		g.requests = append(g.requests, strings.TrimSpace(fmt.Sprintf("%s %s %s%s", r.Method, r.URL, r.Header.Get("Authorization"), body)))
		_, _ = fmt.Sscan(answer, &status)
		w.WriteHeader(status)
		fmt.Fprint(w, answer[4:])
	}))
	t.Cleanup(server.Close)
	g.url = server.URL
	t.Setenv("OPENFAAS_URL", g.url)
	return g
}

// isolate keeps a test from the files and variables of whoever runs it.
func isolate(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("HOME", t.TempDir())
	for _, name := range []string{"OPENFAAS_URL", "OPENFAAS_CONFIG", "CI"} {
		t.Setenv(name, "")
	}
}

func write(t *testing.T, path, content string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(content), 0o600)); err != nil {
		t.Fatal(err)
	}
}

// run returns what a command line prints, followed by its error.
func run(ctx context.Context, line string) string {
	var commands struct {
		Status  Status  `cmd:""`
		Rollout Rollout `cmd:""`
		Async   Async   `cmd:""`
		Events  Events  `cmd:""`
		Logs    Logs    `cmd:""`
	}
	parsed, err := kong.Must(&commands).Parse(strings.Fields(line))
	var out strings.Builder
	if err == nil {
		command := parsed.Selected().Target.Addr().Interface().(interface {
			run(context.Context, *screen) error
		})
		err = command.run(ctx, &screen{out: &out, errOut: &out})
	}
	if err != nil {
		fmt.Fprintln(&out, "error:", err)
	}
	return out.String()
}

func same[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func function(fields string) string {
	return `{"name":"resize","namespace":"openfaas-fn","image":"r.test/resize:2","replicas":2,"availableReplicas":2,"revision":2,"observedRevision":2,` + fields + `}`
}

const (
	progressing = `"updatedReplicas":1,"rollout":{"state":"progressing","strategy":"rolling","servingRevision":1}`
	complete    = `"rollout":{"state":"complete","servingRevision":2}`
	failed      = `"rollout":{"state":"failed","reason":"exit code 3\u001b[2J","servingRevision":1}`
)

func TestRolloutStatusWaitsThroughARestart(t *testing.T) {
	g := startGateway(t, "200 "+function(failed+`,"observedRevision":1`), "200 "+function(progressing), "502 ", "502 ", "200 "+function(progressing), "200 "+function(complete))
	same(t, run(t.Context(), "rollout status resize"), `resize: revision 2: accepted
resize: revision 2: 1 of 2 updated, 2 available (rolling)
Trying again: `+g.url+` answered 502: it cannot reach the provider
resize: revision 2 is rolled out, 2 of 2 available
`)
}

func TestRolloutStatusFails(t *testing.T) {
	for answer, want := range map[string]string{
		"200 " + function(failed):      `resize: revision 2 failed: exit code 3\x1b[2J; revision 1 is serving`,
		"200 " + function(progressing): "resize: the rollout has not ended after 1s; it goes on",
		"404 not\afound\n":             `not\afound`,
		"401 ":                         "URL needs a valid login: run `faas-cli login --gateway URL`",
		`200 {"name":"resize"}`:        "URL does not answer as an OpenFaaS gateway with faas-caravan behind it: check the address",
	} {
		g := startGateway(t, answer)
		line := "rollout status resize"
		if strings.Contains(answer, "progressing") {
			line += " --timeout 1"
		}
		_, got, _ := strings.Cut(run(t.Context(), line), "error: ")
		same(t, strings.ReplaceAll(got, g.url, "URL"), want+"\n")
	}
}

func TestRolloutStatusJudgesOneRevision(t *testing.T) {
	replacedBy3 := func(entry string) string {
		return function(`"revision":3,"observedRevision":3,"rollout":{"state":"complete","servingRevision":3},"history":[` + entry + `]`)
	}
	for _, c := range []struct{ flags, then, want string }{
		{"", replacedBy3(`{"revision":2,"served":true}`), "resize: revision 2 served, and revision 3 has followed it, 2 of 2 available\n"},
		{"", replacedBy3(`{"revision":2}`), "error: resize: revision 2 was replaced by revision 3 before it served\n"},
		{"", replacedBy3(`{"revision":2,"failure":"exit code 3","lastOutput":"no config\n\u001b[2J\n"}`),
			"error: resize: revision 2 failed: exit code 3; revision 3 is serving\n  last output:\n    no config\n    \\x1b[2J\n"},
		{"", function(failed + `,"history":[{"revision":1,"lastOutput":"old"},{"revision":2,"lastOutput":"new"}]`),
			"revision 1 is serving\n  last output:\n    new\n"},
		{"", replacedBy3(`{"revision":3,"served":true}`), "error: resize: revision 2 is no longer in the history, so how it ended is not known\n"},
		{"", function(complete + `,"createdAt":"2026-01-01T00:00:00Z"`), "error: resize: it was deleted before revision 2 was rolled out\n"},
		{"--revision 1", replacedBy3(`{"revision":1,"served":true},{"revision":2}`), "resize: revision 1 served, and revision 3 has followed it, 2 of 2 available\n"},
		{"--revision 3", "", "error: resize: there is no revision 3: the newest is 2\n"},
		{"--revision 0", "", "error: --revision must be 1 or more\n"},
	} {
		startGateway(t, "200 "+function(progressing), "200 "+c.then)
		if got := run(t.Context(), "rollout status resize "+c.flags); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s, then %s:\n%s\nwant it to end with\n%s", c.flags, c.then, got, c.want)
		}
	}
}

func TestARolloutWithNothingAvailableIsNoSuccess(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var f api.FunctionStatus
		must.OK(t, json.Unmarshal([]byte(function(complete+`,"replicas":1,"availableReplicas":0,"reason":"exit code 3"`)), &f))
		w := watch{revision: 2}
		same(t, w.judge(f).state, report.Progressing)
		time.Sleep(unavailablePatience)
		got := w.judge(f)
		same(t, fmt.Sprint(got.state, ": ", got.summary), "failed: revision 2 is rolled out, but 0 of 1 available for 2m0s: exit code 3")
		f.Replicas = 0
		same(t, w.judge(f).state, report.Complete)
	})
}

func TestRolloutStatusOfAStackFile(t *testing.T) {
	g := startGateway(t, "200 "+function(progressing), "404 function b.prod not found", "200 "+function(complete))
	same(t, run(t.Context(), "rollout status"), "error: name a function, or give a stack file that has some with --yaml\n")
	write(t, "stack.yaml", "functions:\n  c: {}\n  a: {}\n  b: {namespace: prod}\n")
	same(t, run(t.Context(), "rollout status --revision 2"), "error: --revision is for one function: name it\n")
	same(t, run(t.Context(), "rollout status"), `c: revision 2 is rolled out, 2 of 2 available
a: revision 2: 1 of 2 updated, 2 available (rolling)
a: revision 2 is rolled out, 2 of 2 available
error: function b.prod not found
`)
	same(t, g.requests[1], "GET /system/function/b?namespace=prod")
}

func TestPatienceWithAnOutageEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for answered, patience := range map[bool]time.Duration{false: firstPatience, true: outagePatience} {
			began, down := time.Now(), outage{errors.New("down"), answered}
			err := poll(t.Context(), time.Second, &screen{errOut: io.Discard}, func() (bool, error) { return false, down })
			if took := time.Since(began); !errors.Is(err, down) || took != patience+time.Second {
				t.Errorf("got %v after %v", err, took)
			}
		}
	})
}

func TestHistoryAndUndo(t *testing.T) {
	history := `,"history":[{"revision":1,"image":"r.test/resize:1"},{"revision":2,"undoOf":1,"failure":"exit code 3","changes":["env a: 1 -> 2"]}]`
	g := startGateway(t, "200 "+function(failed+history), `202 {"restored":1}`)
	same(t, run(t.Context(), "rollout history resize"), `REVISION  AGE  STATE    CHANGES
1         -    serving  image: r.test/resize:1
2         -    failed   undo to revision 1
                        env a: 1 -> 2
                        failure: exit code 3
`)
	same(t, run(t.Context(), "rollout undo resize.prod --to 1"), "resize.prod: returning to revision 1; wait for it with:\n  faas-caravan rollout status resize.prod\n")
	same(t, g.requests, []string{
		"GET /system/function/resize?history=1&namespace=openfaas-fn",
		`PUT /system/functions {"service":"resize","namespace":"prod","undo":{"to":1}}`,
	})
}

func TestStatusOfEveryNamespace(t *testing.T) {
	startGateway(t, `200 ["openfaas-fn","prod"]`, "200 ["+function(failed+`,"inFlight":4`)+"]", "200 ["+function(complete+`,"namespace":"prod","replicas":0,"availableReplicas":0`)+"]")
	same(t, run(t.Context(), "status -A"), `NAME         AVAILABLE  REV  ROLLOUT   IN FLIGHT  HELD  ERRORS  NOTE
resize       2/2        2    failed    4          0     0/0
  exit code 3\x1b[2J
resize.prod  0/0        2    complete  0          0     0/0     asleep
`)
}

func TestStatusOfOneFunction(t *testing.T) {
	startGateway(t, "200 "+function(progressing+`,"imageNote":"not found","replicaDetails":[
		{"id":"0123456789abcdef","revision":1,"node":"w1","available":true,"inFlight":3,"restarts":2,"lastExit":{"reason":"out of memory at the limit of 32 MiB"}},
		{"id":"b","revision":2,"reason":"no room"}],
		"events":[{"revision":2,"message":"deployed","author":"ci","count":1,"at":"2026-01-31T09:00:00Z","output":"left to events"}]`))
	same(t, run(t.Context(), "status resize"), `Function:   resize
Image:      r.test/resize:2
Pinned to:  nothing: not found
Revision:   2
Rollout:    1 of 2 updated, 2 available (rolling)
Replicas:   2 of 2 available
Calls:      0 in flight, 0 held, 0 in all

REPLICA       REV  NODE  AGE  RESTARTS  IN FLIGHT  STATE
0123456789ab  1    w1    -    2         3          available
                                                   last exit -: out of memory at
                                                   the limit of 32 MiB
b             2    -     -    0         0          no room

TIME (UTC)       REV  EVENT
Jan 31 09:00:00  2    deployed by ci
`)
}

func TestWatchPrintsALineOfJSONForEachChange(t *testing.T) {
	startGateway(t, "200 []", "200 ["+function(complete)+"]", "404 gone")
	lines := strings.Split(run(t.Context(), "status --watch --json"), "\n")
	if len(lines) != 4 || lines[0] != "[]" || !json.Valid([]byte(lines[1])) || lines[2] != "error: gone" {
		t.Errorf("%q", lines)
	}
}

func TestTheGatewayIsFoundAsFaasCLIFindsIt(t *testing.T) {
	isolate(t)
	want := func(c Connection, want string) {
		t.Helper()
		client, id, err := c.connect("resize")
		if err != nil {
			t.Fatal(err)
		}
		same(t, strings.TrimSpace(fmt.Sprint(client.gateway, " ", id, " ", client.authorization)), want)
	}
	want(Connection{}, "http://127.0.0.1:8080 resize")

	t.Setenv("OPENFAAS_URL", " env.test:8080/ ")
	write(t, "stack.yml", "provider:\n  name: openfaas\n  gateway: http://127.0.0.1:8080\n")
	want(Connection{}, "http://env.test:8080 resize")

	write(t, "stack.yaml", "provider:\r\n  gateway: ${UNSET_IN_TEST:-https://stack.test}\r\nfunctions:\r\n  resize:\r\n    namespace: prod\r\n")
	want(Connection{}, "https://stack.test resize.prod")
	want(Connection{Stack: "stack.yml"}, "http://env.test:8080 resize")

	flags := Connection{Gateway: "http://Flag.test/", Namespace: "dev"}
	login := func(dir, token string) {
		write(t, filepath.Join(dir, "config.yml"), "auths:\n- {gateway: 'http://other.test', auth: basic, token: other}\n- {gateway: 'http://flag.test', auth: basic, token: "+token+"}\n")
		want(flags, "http://Flag.test resize.dev Basic "+token)
	}
	login(filepath.Join(os.Getenv("HOME"), ".openfaas"), "home")
	want(Connection{}, "https://stack.test resize.prod")
	t.Setenv("CI", "true")
	login(".openfaas", "ci")
	t.Setenv("OPENFAAS_CONFIG", "elsewhere")
	login("elsewhere", "chosen")
}

func TestTheLoginIsSent(t *testing.T) {
	g := startGateway(t, "200 []")
	write(t, filepath.Join(os.Getenv("HOME"), ".openfaas", "config.yml"), "auths:\n- gateway: "+g.url+"\n  auth: basic\n  token: YTpi\n")
	same(t, run(t.Context(), "status -n prod"), "There are no functions in prod.\n")
	same(t, g.requests, []string{"GET /system/function/_all?namespace=prod Basic YTpi"})
}

func TestNoControlCharacterReachesTheTerminal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := rapid.StringOf(rapid.OneOf(rapid.Rune(), rapid.RuneFrom(nil, unicode.Cc, unicode.Cf))).Draw(t, "text")
		encoded, err := printableJSON(text, false)
		var decoded string
		if err := errors.Join(err, json.Unmarshal([]byte(encoded), &decoded)); err != nil || decoded != text {
			t.Fatalf("%s reads as %q, %v", encoded, decoded, err)
		}
		if shown := printable(text) + strings.TrimSuffix(encoded, "\n"); strings.ContainsFunc(shown, func(r rune) bool { return unicode.In(r, unicode.Cc, unicode.Cf) }) {
			t.Fatalf("%q", shown)
		}
	})
}

func TestAFrameIsFittedToTheTerminalAndReplaced(t *testing.T) {
	var out strings.Builder
	s := screen{out: &out, size: func() (int, int, error) { return 20, 4, nil }}
	s.show("a reason that is too long\nb\nc\n")
	s.finish("done\n")
	plain := strings.NewReplacer("\x1b[?7l", "", "\x1b[?7h", "", "\x1b[K", "", "\x1b[J", "").Replace(out.String())
	same(t, plain, "a reason that is\n  too long\n(2 more lines)\n\r\x1b[3Adone\n")
}
