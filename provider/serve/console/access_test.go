package console_test

import (
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/internal/testcert"
	"github.com/faas-caravan/faas-caravan/provider"
)

// guarded is every route that needs a session.
var guarded = []string{
	"GET /live/", "GET /live/functions/a", "GET /live/async", "GET /live/cluster", "GET /logs/a", "POST /call",
	"POST /do/promote", "POST /do/abort", "POST /do/undo", "POST /do/retry", "POST /do/cancel", "POST /do/examine",
}

func TestLoginTakesThePasswordOrATokenAndSlowsGuesses(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	token := n.newToken("view", "*")
	n.logIn(" "+password+"\n").sees("/", "admin", "Functions")
	n.logIn(token+"\n").sees("/", "view-token", "Functions")
	n.holds(n.logged(), "console login: author=admin", "console login: author=view-token")

	n.want(n.tryLogin(token+"A"), http.StatusUnauthorized, "the token is wrong")
	n.want(n.tryLogin(strings.Repeat("x", 5000)), http.StatusRequestEntityTooLarge)
	if refused := n.want(n.tryLogin(""), http.StatusUnauthorized, "neither the password nor a token"); refused.header.Get("WWW-Authenticate") != "" {
		t.Error("the browser would ask for a login of its own, and keep it")
	}
	guesses := 0
	n.await("guesses are slowed", func() bool {
		guesses++
		return n.tryLogin(fmt.Sprint("guess ", guesses)).status == http.StatusTooManyRequests
	})
	n.lacks(n.logged(), password, token, "guess")
}

func TestOnlyTheConsolesOwnPageWithASessionGetsAnything(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	admin, stranger := n.logIn(password), newRig(t).start().logIn(password)
	basic := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(user+":"+password))
	for _, route := range guarded {
		method, path, _ := strings.Cut(route, " ")
		for _, forged := range [][]string{
			{}, {basic}, {"Cookie: session=" + admin.session},
			{admin.header(), "Sec-Fetch-Site: same-site"}, {admin.header(), "Sec-Fetch-Site: cross-site"},
		} {
			n.want(n.send(method, n.console+path, "", forged...), http.StatusForbidden, "own page")
		}
		for _, session := range []string{"none", password, admin.session[:20], "AAAA" + admin.session[4:], stranger.session} {
			n.want(n.send(method, n.console+path, "", "X-Caravan-Session: "+session, basic), http.StatusUnauthorized)
		}
	}
	n.want(n.send("POST", n.console+"/login", "secret=guess"), http.StatusForbidden)
	n.want(n.send("GET", n.console+"/do/examine", "", admin.header()), http.StatusNotFound)
}

func TestEveryReplyHasThePolicyAndNeitherACookieNorConsentForOtherOrigins(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	live := n.open("GET", n.console+"/live/", "", n.logIn(password).header())
	defer live.Body.Close()
	for _, header := range []http.Header{
		live.Header, n.tryLogin(password).header, n.tryLogin("wrong").header,
		n.want(n.send("GET", n.console+"/functions/a", ""), http.StatusOK).header,
		n.want(n.send("GET", n.console+"/assets/console.js", ""), http.StatusOK).header,
		n.want(n.send("OPTIONS", n.console+"/call", "", "Origin: "+n.api, "Access-Control-Request-Method: POST"), http.StatusNotFound).header,
	} {
		all := fmt.Sprint(header)
		n.holds(all, "default-src 'none'; script-src 'self';", "frame-ancestors 'none'", "Opener-Policy:[same-origin]", "nosniff", "DENY")
		n.lacks(all, "unsafe", "Set-Cookie", "Access-Control")
	}
}

func TestASessionOpensOnlyTheConsoleWhosePortServesNothingElse(t *testing.T) {
	t.Parallel()
	n := newRig(t).start()
	n.deployed("POST", "a", "one")
	admin := n.logIn(password)
	n.lacks(string(must.Value(base64.RawURLEncoding.DecodeString(admin.session))), password)
	n.want(n.send("GET", n.api+"/system/functions", "", admin.header(), "Authorization: Bearer "+admin.session), http.StatusUnauthorized)
	for _, path := range []string{"/function/a", "/async-function/a", "/system/functions", "/assets/../function/a"} {
		n.want(n.send("POST", n.console+path, "", admin.header()), http.StatusNotFound)
		n.want(n.send("GET", n.console+path, "", admin.header()), http.StatusNotFound)
	}
	n.lacks(n.functionsSaw(), "/")
	n.want(n.send("GET", n.metrics+"/peer/history", "", admin.header()), http.StatusUnauthorized)
}

func TestASessionCountsAtEveryProviderUntilThePasswordChanges(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.start()
	session, second := first.logIn(password).session, r.start()
	first.stop()
	visitor{second, session}.sees("/", "Functions")
	changed := r.start(func(c *provider.Config) { c.Credentials.Password = "another" })
	r.want(visitor{changed, session}.post("/do/examine"), http.StatusUnauthorized, "log in again")
}

func TestATokenSeesAndDoesOnlyWhatItMay(t *testing.T) {
	t.Parallel()
	n := newRig(t).withQueue().start()
	n.addNamespace("shop")
	n.manage("POST", "/system/secrets", `{"name":"key","namespace":"shop","value":"the-secrets-value"}`)
	n.deployed("POST", "payroll", "one", "topic=cron-function", "schedule=@daily", "com.openfaas.domains=payroll.example.com")
	n.deployed("POST", "cart.shop", "one", "secret=key", "env=first-value")
	n.deployed("PUT", "cart.shop", "two", "secret=key", "env=second-value")
	admin, deployer := n.logIn(password), n.logIn(n.newToken("deploy", "shop"))
	viewer, invoker := n.logIn(n.newToken("view", "shop")), n.logIn(n.newToken("invoke", "shop"))
	n.await("a call to payroll is queued", func() bool {
		return n.send("POST", n.api+"/async-function/payroll/hang", "", "X-Call-Id: wages").status == http.StatusAccepted
	})
	admin.sees("/async", "wages", "Schedules", "payroll")

	for _, path := range []string{"/", "/?namespace=openfaas-fn", "/functions/cart.shop", "/async", "/cluster"} {
		n.lacks(admin.page(path), "the-secrets-value")
		for _, v := range []visitor{deployer, viewer, invoker} {
			n.lacks(v.page(path), "the-secrets-value", "payroll", "wages", "127.0.0.1", "add a third")
		}
		n.lacks(viewer.page(path), "-value", "/do/", "call-form")
		n.lacks(invoker.page(path), "cart")
	}
	deployer.sees("/functions/cart.shop", "Secrets key", "Undo", "Call it", "first-value", "second-value")
	viewer.sees("/functions/cart.shop", "env setting: (hidden)")
	deployer.sees("/functions/payroll", "not for namespace openfaas-fn")
	invoker.sees("/", "Call a function")

	for _, refused := range []answer{
		viewer.post("/do/undo", "function", "cart.shop"), invoker.post("/do/abort", "function", "cart.shop"), deployer.post("/do/promote", "function", "payroll"),
		deployer.post("/do/cancel", "id", "wages"), viewer.post("/do/retry", "namespace", "shop", "id", "wages"), deployer.post("/do/examine"),
		viewer.post("/call", "function", "cart.shop", "method", "GET"), invoker.post("/call", "function", "payroll", "method", "GET"),
		n.send("GET", n.console+"/logs/payroll", "", deployer.header()), n.send("GET", n.console+"/logs/cart.shop", "", invoker.header()),
	} {
		n.want(refused, http.StatusForbidden, "token")
	}
	n.want(deployer.post("/do/cancel", "namespace", "shop", "id", "wages"), http.StatusNotFound)
	n.want(invoker.post("/call", "function", "cart.shop", "method", "GET"), http.StatusOK, "200 OK", "X-Caravan-Caller:[invoke-token]")

	n.want(deployer.post("/do/undo", "function", "cart.shop"), http.StatusOK)
	n.holds(n.logged(), `write: author=deploy-token method=PUT path=/system/functions of="cart.shop (undo)" status=202 from=127.0.0.1`)
	if newest := n.status("cart.shop").History[2]; newest.Author != "deploy-token" || newest.UndoOf != 1 {
		t.Errorf("the undo made %+v", newest)
	}
}

func TestARevokedTokenLosesItsPageAndItsStreams(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	first := r.start()
	first.deployed("POST", "a", "one")
	token, second := first.newToken("view", "*"), r.start()
	viewer := second.logIn(token)
	streams := []stream{viewer.follow("/live/functions/a"), viewer.follow("/logs/a")}
	for _, s := range streams {
		must.Value(s.next())
	}
	first.manage("DELETE", "/system/tokens", `{"name":"view-token"}`)
	for _, s := range streams {
		var err error
		for err == nil {
			_, err = s.next()
		}
		if !errors.Is(err, io.EOF) {
			t.Errorf("the stream was not ended: %v", err)
		}
	}
	r.want(r.send("GET", second.console+"/live/", "", viewer.header()), http.StatusUnauthorized, "revoked")
}

func TestTheConsoleHasTLSIfTheAPIHas(t *testing.T) {
	t.Parallel()
	r, pair, dir := newRig(t), testcert.New(t, time.Hour, "127.0.0.1"), t.TempDir()
	certFile, keyFile := filepath.Join(dir, "cert"), filepath.Join(dir, "key")
	pair.Write(t, certFile, keyFile)
	r.trust(&tls.Config{RootCAs: testcert.Roots(pair)})
	n := r.start(func(c *provider.Config) { c.Server.TLSCertFile, c.Server.TLSKeyFile = certFile, keyFile })
	r.holds(n.console, "https://")
	n.logIn(password).sees("/", "Functions")
}

func TestThePortStaysClosedWithoutALogin(t *testing.T) {
	t.Parallel()
	n := newRig(t).start(func(c *provider.Config) { c.Credentials = nil })
	if !strings.HasSuffix(n.console, ":0") {
		t.Errorf("it listens at %s", n.console)
	}
	n.holds(n.logged(), "console_port stays closed")
}
