//go:build browser

package console_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// tab is one of a real Chromium.
type tab struct {
	*rig
	ctx context.Context
}

func (r *rig) startBrowser() tab {
	path, err := exec.LookPath("chromium")
	must.OK(r, err)
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WindowSize(1280, 900),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		// It reaches nothing but the loopback.
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	r.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	r.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	r.Cleanup(cancel)
	return tab{r, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	must.OK(b, chromedp.Do(b.ctx, steps...))
}

func (b tab) eval(script string) (string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()", chromedp.EvalAwaitPromise))
}

func (b tab) is(script, want string) {
	b.Helper()
	if got, err := b.eval(script); got != want {
		b.Fatalf("%s\nis %q (%v); want %q", script, got, err, want)
	}
}

// shows waits until the visible text has the phrases, in that order.
func (b tab) shows(phrases ...string) {
	b.Helper()
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		text, err := b.eval("document.body.innerText")
		missing := firstMissing(strings.Join(strings.Fields(text), " "), phrases)
		if missing == "" {
			return
		} else if time.Since(began) > patience {
			b.Fatalf("the page never showed %q (%v):\n%s", missing, err, text)
		}
	}
}

func (b tab) press(keys string) { b.do(chromedp.KeyEvent(keys)) }

// tabTo presses Tab until the element has the focus.
func (b tab) tabTo(selector string) {
	b.Helper()
	for range 60 {
		if must.Value(b.eval(fmt.Sprintf("document.activeElement.matches(%q)", selector))) == "true" {
			return
		}
		b.press(kb.Tab)
	}
	b.Fatalf("the keyboard does not reach %s", selector)
}

func (b tab) prefer(scheme string) {
	must.Value(chromedp.Call(b.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	}))
}

// The parts share one browser, whose start is most of their time.
func TestInABrowser(t *testing.T) {
	r := newRig(t).withQueue()
	n, b := r.start(), r.startBrowser()
	b.do(chromedp.Navigate(n.console))
	for _, part := range []func(tab, node){
		logsInAndSeesAFirstFunctionArrive, searchesAndSteersByKeyboard, callsAndReadsLogsAsText,
		fitsAPhoneAndFollowsDarkMode, keepsTheLoginFromAFunctionsPage, losesThePageWithItsToken,
	} {
		part(b, n)
	}
}

func logsInAndSeesAFirstFunctionArrive(b tab, n node) {
	b.shows("Password or token")
	b.press("wrong" + kb.Enter)
	b.shows("neither the password nor a token")
	b.press(password + kb.Enter)
	b.shows("Deploy your first function")
	b.is(`document.querySelector("#secret").value`, "")
	n.deployed("POST", "resize", "one")
	n.deployed("POST", "a-very-long-name-"+strings.Repeat("x", 46), "one", "topic=cron-function", "schedule=@daily", "com.openfaas.domains="+strings.Repeat("y", 60)+".example.com")
	b.shows("a-very-long-name", "resize awake")
}

func searchesAndSteersByKeyboard(b tab, n node) {
	b.press("/" + kb.Backspace + "res") // unlike a keyboard, chromedp types a key that the page has taken
	b.shows("1 to 1 of 1")
	b.is(`document.activeElement.value + location.search`, "res?q=res")
	b.tabTo(`a[href="/functions/resize"]`)
	b.press(kb.Enter)
	b.shows("Serving Revision 1")

	b.tabTo("[name=body]")
	b.press("typed")
	n.deployed("PUT", "resize", "two", "com.openfaas.rollout.steps=10%:manual, 50%:manual", "env="+markup)
	b.shows("Step 1 of 2", "Old Revision 1", "New Revision 2")
	b.is(`document.activeElement.value`, "typed")
	b.tabTo("#promote")
	b.press(kb.Enter)
	b.shows("Step 2 of 2")
	b.tabTo("#abort")
	b.press(kb.Enter)
	b.shows("Abort revision 2 of resize?")
	b.press(kb.Enter)
	b.is(`document.querySelector("#confirm").open + " " + document.activeElement.id`, "false abort")
	b.lacks(n.logged(), "(abort)")
}

func callsAndReadsLogsAsText(b tab, _ node) {
	b.tabTo("[name=path]")
	b.press("/page" + kb.Enter)
	b.shows("200 OK", "X-Markup: "+markup, "<!doctype html>", "Logs", "listening", markup, "Revisions", "<img id=injected")
	b.is(`document.querySelector("#injected") + " " + document.cookie`, "null ")
	// Should text ever become markup, the policy would still run nothing.
	b.is(`Promise.try(() => document.body.innerHTML = "").catch(error => error.name)`, "TypeError")
	b.is(`performance.getEntriesByType("resource").every(loaded => loaded.name.startsWith(location.origin))`, "true")

	b.tabTo("#abort")
	b.press(kb.Enter)
	b.shows("Abort revision 2")
	b.press(kb.Tab + kb.Enter)
	b.shows("rollout failed", "Serving Revision 1", "Failed Revision 2")
}

func fitsAPhoneAndFollowsDarkMode(b tab, n node) {
	n.send("POST", n.api+"/async-function/resize/hang", "")
	b.do(chromedp.EmulateViewport(360, 740))
	for path, phrase := range map[string]string{"/": "a-very-long", "/functions/resize": "Events", "/async": "Cancel call", "/cluster": "add a third"} {
		b.do(chromedp.Navigate(n.console + path))
		b.shows(phrase)
		b.is(`[...document.querySelectorAll("#page *")].filter(e => e.getBoundingClientRect().right > 360).map(e => e.outerHTML)`, "")
		b.is(`[...document.querySelectorAll("input:not([type=hidden]), select, textarea")].every(e => e.labels.length || e.ariaLabel)`, "true")
	}
	const lightOnDark = `(style => parseInt(style.color.slice(4)) > parseInt(style.backgroundColor.slice(4)))(getComputedStyle(document.body))`
	b.prefer("light")
	b.is(lightOnDark, "false")
	b.prefer("dark")
	b.is(lightOnDark, "true")
}

// The function's page is on the same host, in the same tab, and is even given the session.
func keepsTheLoginFromAFunctionsPage(b tab, n node) {
	session := must.Value(b.eval(`localStorage.getItem("session")`))
	b.do(chromedp.Navigate(n.api + "/function/resize/page"))
	b.is(`document.cookie + " " + localStorage.length + sessionStorage.length`, "session=from-a-function 00")
	b.is(`fetch("/system/functions", {credentials: "omit", headers: {"X-Caravan-Session": "`+session+`"}}).then(reply => reply.status)`, "401")
	const undo = `fetch(%q + "/do/undo", {method: "POST", body: "function=resize&to=1", credentials: "include", %s}).then(() => "read", () => "blocked")`
	b.is(fmt.Sprintf(undo, n.console, `headers: {"X-Caravan-Session": "`+session+`"}`), "blocked")
	b.is(fmt.Sprintf(undo, n.console, `mode: "no-cors"`), "blocked")
	b.lacks(n.logged(), "(undo)")

	b.is(fmt.Sprintf(`new Promise(onload => document.body.append(Object.assign(document.createElement("iframe"), {src: %q, onload}))).then(() => "done")`, n.console), "done")
	if frames := must.Value(chromedp.Call(b.ctx, page.GetFrameTree, cdp.Empty{})).FrameTree.ChildFrames; len(frames) != 1 || frames[0].Frame.UnreachableURL == "" {
		b.Fatalf("the console was not refused as a frame: %+v", frames)
	}
	b.lacks(n.functionsSaw(), session, password, "Authorization")

	b.do(chromedp.Navigate(n.console))
	b.shows("admin", "Functions")
}

func losesThePageWithItsToken(b tab, n node) {
	b.tabTo("#logout")
	b.press(kb.Enter)
	b.shows("Password or token")
	b.is("localStorage.length", "0")
	b.press(n.newToken("view", "*") + kb.Enter)
	b.shows("view-token", "resize")
	n.manage("DELETE", "/system/tokens", `{"name":"view-token"}`)
	b.shows("Password or token", "revoked")
	b.is(`document.body.textContent.includes("resize")`, "false")
}
