package console_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider"
)

func TestAnEmptyInstallationSaysWhatToDoNext(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	admin := n.logIn(password)
	admin.sees("/", "Deploy your first function", "faas-cli deploy")
	admin.sees("/async", "There are no async calls", "queue_url", "topic: cron-function")
	admin.sees("/functions/a", "function a not found")
	n.logIn(n.newToken("view", "*")).sees("/", "No functions yet")
}

func TestFunctionsAreListedByNamespaceWithTheFailingFirst(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	n.addNamespace("shop")
	n.deploy("POST", "worker.shop", "crashes")
	for _, name := range []string{"thumbs", "cart.shop", "resize", "report"} {
		n.deployed("POST", name, "one")
	}
	n.manage("POST", "/system/scale-function/report", `{"replicas":0}`)
	n.send("GET", n.api+"/function/thumbs/fail", "")
	admin := n.logIn(password)
	admin.sees("/", "4 awake · 1 asleep · 2 need attention",
		"Needs attention worker shop exit code 3 unavailable 0 / 1", "thumbs openfaas-fn 1 of its last 1 call failed",
		"openfaas-fn report asleep 0 / 0 #1 complete", "resize awake 1 / 1", "shop cart awake")
	n.lacks(admin.sees("/?q=+RE++awake", "resize", "1 to 1 of 1"), "report")
	n.lacks(admin.sees("/?namespace=shop", "worker", "cart", "1 to 2 of 2"), "resize")
	admin.sees("/?q=nothing&page=9", "No function matches")
}

func TestALongListComesInPages(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	for i := range 52 {
		n.deploy("POST", fmt.Sprintf("fn-%02d", i), "one")
	}
	admin := n.logIn(password)
	n.holds(admin.sees("/?q=fn&page=-1", "1 to 50 of 52", "Next"), `href="/?page=2&amp;q=fn"`)
	n.lacks(admin.sees("/?page=99999999999999999999", "fn-50", "fn-51", "51 to 52 of 52", "Previous"), "Next")
}

func TestARolloutIsShownAndSteered(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	admin := n.logIn(password)
	const steps = "com.openfaas.rollout.steps=10%:manual, 50%:manual"
	n.deployed("POST", "a", "one", steps)
	n.want(admin.post("/do/promote", "function", "a"), http.StatusConflict, "is complete")
	n.deployed("PUT", "a", "two", steps)
	admin.sees("/functions/a", "Step 1 of 2: 10% of calls", "Promote Abort", "Old Revision 1 one Replicas 1 of 1", "New Revision 2 two Replicas 1 of 1",
		"Calls", "Errors", "Latency", "Replicas", "CPU", "Memory", "replica-", "available", "Revision 2", "by admin image: one -&gt; two", "Events", "rollout started")
	n.want(admin.post("/do/promote", "function", "a", "shown", "1/0"), http.StatusConflict, "has moved on")
	n.want(admin.post("/do/promote", "function", "a"), http.StatusOK)
	admin.sees("/functions/a", "Step 2 of 2: 50% of calls")
	n.want(admin.post("/do/abort", "function", "a"), http.StatusOK)
	admin.sees("/functions/a", "rollout failed", "Serving Revision 1", "Failed Revision 2")
	n.want(admin.post("/do/undo", "function", "a", "to", "9"), http.StatusBadRequest, "no revision 9")
	n.want(admin.post("/do/undo", "function", "a", "to", "1"), http.StatusOK)
	admin.sees("/functions/a", "Revision 3", "back to revision 1")
}

func TestAsyncCallsAreListedRetriedAndCancelled(t *testing.T) {
	t.Parallel()
	n := newRig(t).withQueue().start()
	n.deployed("POST", "a", "one", "com.openfaas.retry.attempts=1", "com.openfaas.async.concurrency=1")
	n.deployed("POST", "ticks", "one", "topic=cron-function", "schedule=@every 1s")
	admin := n.logIn(password)
	admin.sees("/async", "Waiting 0")
	submit := func(id, path string) {
		n.want(n.send("POST", n.api+"/async-function/a"+path, "", "X-Call-Id: "+id), http.StatusAccepted)
	}
	submit("first", "/fail")
	admin.sees("/async", "Failed 1", "first", "failed", "500 after", "Retry Discard")
	n.want(admin.post("/do/retry", "id", "first"), http.StatusOK)
	n.await("it has run again", func() bool { return strings.Count(n.functionsSaw(), "POST /fail") == 2 })

	submit("second", "/hang")
	submit("third", "/hang")
	admin.sees("/async?function=a", "second a running", "Cancel call", "third a waiting")
	admin.sees("/", "1 waiting")
	n.want(admin.post("/do/cancel", "id", "third"), http.StatusOK)
	n.want(admin.post("/do/cancel", "id", "second"), http.StatusOK)
	admin.sees("/async?function=a&state=cancelled", "third a cancelled", "second a cancelled")
	n.holds(n.logged(), `write: author=admin method=PUT path=/system/functions of="async call \"third\"" status=202`)
	n.await("the schedule shows both runs", func() bool {
		_, schedules, _ := strings.Cut(admin.page("/async"), "@every 1s")
		return strings.Count(schedules, "<time") == 2
	})
}

func TestTheClusterPageShowsProvidersQueueCertificatesAndFindings(t *testing.T) {
	t.Parallel()
	r := newRig(t).withQueue()
	n := r.start(func(c *provider.Config) { c.Public.Port = 80 })
	r.start()
	n.deployed("POST", "a", "one", "com.openfaas.domains=a.example.com")
	n.logIn(password).sees("/cluster", "1.2.3 on memory", "127.0.0.1:11 serves this page running", "127.0.0.1:21 running",
		"of 16 MiB are in use", "a.example.com a Served without TLS", "warning managers", "Fix: add a third", "ok engine")
}

func TestChartsAddUpTheCallsOfAllProviders(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first, second := r.start(), r.start()
	first.deployed("POST", "a", "one")
	for _, address := range []string{first.api + "/function/a", second.api + "/function/a", second.api + "/function/a/fail"} {
		r.send("GET", address, "")
	}
	for _, n := range []node{first, second} {
		n.logIn(password).sees("/", "complete 3 1 error", "the sum of all 2 providers")
	}
	first.logIn(password).sees("/functions/a", "At this provider", "Replicas available 1 desired 1")
	r.start(func(c *provider.Config) { c.Console.Port = 0 })
	first.logIn(password).sees("/", "those of 2 providers: 1 more did not answer")
}

func TestWhatUsersAndFunctionsWriteStaysText(t *testing.T) {
	t.Parallel()
	n := newRig(t).withQueue().start()
	admin := n.logIn(password)
	n.deployed("POST", "a", "one", "com.openfaas.retry.attempts=1")
	n.deploy("PUT", "a", "crashes", "env="+markup, "note="+markup, "com.openfaas.retry.attempts=1")
	admin.sees("/async", "Waiting 0")
	n.want(n.send("POST", n.api+"/async-function/a/fail", "", "X-Call-Id: "+markup), http.StatusAccepted)
	const escaped = "&lt;img id=injected"
	for _, html := range []string{
		admin.sees("/functions/a", escaped, escaped, "Its last output panic:", escaped),
		admin.sees("/async", escaped), admin.sees("/cluster", escaped),
		admin.page("/?q=" + url.QueryEscape(markup)), admin.page("/async?function=" + url.QueryEscape(markup)), admin.page("/functions/" + url.PathEscape(markup)),
		admin.post("/call", "function", "a", "method", "GET", "path", "/page").body,
	} {
		n.holds(html, escaped)
		n.lacks(html, "<img id=injected")
	}
	refused := n.want(admin.post("/do/undo", "function", markup), http.StatusBadRequest, "injected")
	n.holds(refused.header.Get("Content-Type"), "text/plain")

	var line struct{ Text string }
	for logs := admin.follow("/logs/a"); !strings.HasPrefix(line.Text, markup); {
		must.OK(t, json.Unmarshal([]byte(must.Value(logs.next())), &line))
	}
	n.holds(line.Text, "\r\r", "forged")
}

func TestTheFormSendsWhatWasTypedAndNothingElse(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	n.deployed("POST", "a", "one", "com.openfaas.private=true")
	n.manage("POST", "/system/scale-function/a", `{"replicas":0}`)
	admin := n.logIn(password)
	form := url.Values{
		"function": {"a"}, "method": {"PUT"}, "path": {" b c/é?d=%20 "}, "body": {"the body"},
		"headers": {"\r\n x-one :  1 \r\n\nContent-Length: 2\nX-Caravan-Caller: another\n"},
	}
	got := n.send("POST", n.console+"/call", form.Encode(), admin.header(), "Cookie: the-browsers=own")
	n.want(got, http.StatusOK, "200 OK", "s · ", "Content-Type: text/plain", "PUT /b%20c/%C3%A9?d=%20", "X-Caravan-Caller:[admin]", "X-One:[1]", "the body")
	n.lacks(n.functionsSaw(), admin.session, "Authorization", "Cookie", "another")
	n.holds(n.logged(), "console call: author=admin of=a status=200")

	call := func(fields ...string) answer {
		return admin.post("/call", append([]string{"function", "a", "method", "GET"}, fields...)...)
	}
	n.want(call("method", "HEAD"), http.StatusOK, "200 OK", "0 B")
	n.want(call("path", "/fail"), http.StatusOK, "500 Internal Server Error", "it failed")
	n.want(call("function", "gone"), http.StatusOK, "no such function")
	if large := n.want(call("path", "/large"), http.StatusOK, "1 MiB, of which the start is shown"); len(large.body) > 66<<10 {
		t.Errorf("%d bytes were shown", len(large.body))
	}
	if page := call("path", "/page"); page.header.Get("Set-Cookie") != "" {
		t.Error("a function set a cookie through the console")
	}
	n.want(call("headers", "no colon"), http.StatusBadRequest, `"no colon" is not a header`)
	n.want(call("headers", "A: b\rC: d"), http.StatusBadRequest, "is not a header")
	n.want(call("method", "GET / HTTP/1.1\r\n"), http.StatusBadRequest, "the method")
	n.want(call("body", strings.Repeat("x", 64<<10+1)), http.StatusBadRequest, "64 KiB")
	n.want(call("body", strings.Repeat("x", 256<<10)), http.StatusRequestEntityTooLarge)
}

func TestPagesPastTheLimitAreSentOnceAndNoneDelaysAShutdown(t *testing.T) {
	t.Parallel()
	n := newRig(t).start(func(c *provider.Config) { c.ShutdownTimeout = patience })
	admin := n.logIn(password)
	for range 64 {
		admin.follow("/live/").nextPage()
	}
	extra := admin.follow("/live/")
	n.holds(extra.nextPage(), "Functions")
	if _, err := extra.next(); !errors.Is(err, io.EOF) {
		t.Errorf("the stream went on: %v", err)
	}
	began := time.Now()
	if n.stop(); time.Since(began) >= patience/2 {
		t.Error("the shutdown waited for the open pages")
	}
}
