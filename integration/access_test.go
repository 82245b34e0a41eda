//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const callerHeader = "X-Caravan-Caller"

var needsToken = harness.Annotation("com.openfaas.private", "True ")

// newToken makes one with the command, as an administrator would.
func newToken(t *testing.T, admin *harness.Client, name, role, namespaces string, flags ...string) string {
	t.Helper()
	made := harness.Run(t, admin.Command(t, append([]string{"token", "create", name, "--role", role, "-n", namespaces}, flags...)...))
	if made.Code != 0 {
		t.Fatalf("token create: %+v", made)
	}
	return strings.TrimSpace(made.Stdout)
}

func withToken(request *http.Request, secret string) *http.Request {
	request.Header.Set("Authorization", "Bearer "+secret)
	return request
}

// twoTeams starts a provider with the namespaces shop and blog.
func twoTeams(t *testing.T, settings ...string) (p *harness.Provider, installation string) {
	installation = cluster.NewInstallation(t)
	p = cluster.StartProvider(t, installation, settings...)
	for _, name := range []string{"shop", "blog"} {
		p.Do(t, http.MethodPost, "/system/namespace/"+name, "").Want(t, http.StatusAccepted)
	}
	return p, installation
}

func TestATokenWorksInItsNamespacesAtEveryProviderUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	first, installation := twoTeams(t)
	second := cluster.StartProvider(t, installation)
	secret := newToken(t, first.Client, "shop-ci", "deploy", "shop")
	brief := newToken(t, first.Client, "brief", "view", "*", "--expires", "3s")
	send := func(p *harness.Provider, secret, method, target, body string) harness.Reply {
		request := p.NewRequest(t, method, target, strings.NewReader(body))
		request.SetBasicAuth("anyone", secret)
		return p.Send(t, request)
	}

	send(second, secret, http.MethodGet, "/system/functions", "").Want(t, http.StatusOK, "[]")
	send(second, secret, http.MethodGet, "/system/namespaces", "").Want(t, http.StatusOK, `["shop"]`)
	fn := second.NewFunction(t, harness.Namespace("shop"), harness.Abrupt)
	deploy := func(namespace string) harness.Reply {
		return send(second, secret, http.MethodPost, "/system/functions",
			fmt.Sprintf(`{"service":%q,"namespace":%q,"image":%q,"envVars":{"key":"hunter2"}}`, fn.Name, namespace, fn.Spec.Image))
	}
	deploy("blog").Want(t, http.StatusForbidden, "not for namespace blog")
	deploy("shop").Want(t, http.StatusAccepted)
	first.Get(t, fn.StatusPath()+"&history=1").Want(t, http.StatusOK, `"author":"shop-ci"`)
	if log := second.Logs(); !strings.Contains(log, "author=shop-ci") || strings.Contains(log, "hunter2") || strings.Contains(log, secret) {
		t.Errorf("the log:\n%s", log)
	}

	first.Do(t, http.MethodDelete, "/system/namespace/shop", "").Want(t, http.StatusConflict, "token shop-ci")

	if revoked := harness.Run(t, first.Command(t, "token", "revoke", "Shop-CI")); revoked.Code != 0 {
		t.Fatalf("token revoke: %+v", revoked)
	}
	revokedAt := time.Now()
	send(first, secret, http.MethodGet, fn.StatusPath(), "").Want(t, http.StatusUnauthorized)
	for _, ended := range []string{secret, brief} {
		harness.Eventually(t, harness.Patience, "the token to end", func() error {
			if answer := send(second, ended, http.MethodGet, fn.StatusPath(), ""); answer.Status != http.StatusUnauthorized {
				return fmt.Errorf("%s", answer)
			}
			return nil
		})
		t.Logf("it ended %v after the revocation", time.Since(revokedAt))
	}
	if list := harness.Run(t, second.Command(t, "token", "list")).Stdout; strings.Contains(list, "shop-ci") || !strings.Contains(list, "expired") {
		t.Errorf("token list:\n%s", list)
	}
}

func TestAPrivateFunctionNeedsATokenAndNeverSeesIt(t *testing.T) {
	t.Parallel()
	p, _ := twoTeams(t, cluster.StartQueue(t).Setting)
	own, others, viewer := newToken(t, p.Client, "storefront", "invoke", "shop"), newToken(t, p.Client, "blog", "deploy", "blog"), newToken(t, p.Client, "board", "view", "shop")
	fn := p.Deploy(t, harness.Namespace("shop"), needsToken, harness.Replicas(1), harness.Abrupt)
	open := p.DeployReady(t, harness.Namespace("shop"), harness.Replicas(1), harness.Abrupt)
	fn.WaitSettled(t)
	fn.Scale(t, 0)
	fn.WaitAsleep(t)
	call := func(fn *harness.Function, route string) *http.Request {
		request := p.NewRequest(t, http.MethodGet, fn.Path(route), nil)
		request.Header[callerHeader], request.Header["x_caravan_caller"] = []string{"forged"}, []string{"forged"}
		return request
	}
	callback := "http://gateway:8080" + fn.Path("/callback")

	for _, request := range []func() *http.Request{
		func() *http.Request { return call(fn, "/") },
		func() *http.Request { return fn.AsyncRequest(t, "/", "", "") },
		func() *http.Request { return open.AsyncRequest(t, "/", "", callback) },
	} {
		withPassword := request()
		withPassword.SetBasicAuth(harness.User, cluster.Password)
		p.Send(t, request()).Want(t, http.StatusUnauthorized, "private")
		p.Send(t, withPassword).Want(t, http.StatusUnauthorized)
		p.Send(t, withToken(request(), own+"X")).Want(t, http.StatusUnauthorized)
		p.Send(t, withToken(request(), others)).Want(t, http.StatusForbidden)
		p.Send(t, withToken(request(), viewer)).Want(t, http.StatusForbidden)
	}
	if status := fn.Status(t); status.Replicas != 0 || status.InvocationCount != 0 {
		t.Fatalf("a refused call woke it: %+v", status)
	}

	wantCaller := func(header http.Header, name string) {
		t.Helper()
		if all := fmt.Sprint(header); header.Get(callerHeader) != name || strings.Contains(all, "forged") || strings.Contains(all, own) {
			t.Errorf("want the caller %q, and the function got %s", name, all)
		}
	}
	wantCaller(harness.Decode[reply.Echo](t, p.Send(t, withToken(call(fn, "/echo"), own))).Header, "storefront")
	wantCaller(harness.Decode[reply.Echo](t, p.Send(t, withToken(call(open, "/echo"), own))).Header, "storefront")
	wantCaller(harness.Decode[reply.Echo](t, p.Send(t, call(open, "/echo"))).Header, "")

	direct := withToken(fn.AsyncRequest(t, "/callback", "", ""), own)
	direct.Header.Set(callerHeader, "forged")
	p.Send(t, direct).Want(t, http.StatusAccepted)
	p.Send(t, withToken(open.AsyncRequest(t, "/", "", callback), own)).Want(t, http.StatusAccepted)
	received := func(count int) (calls []reply.Callback) {
		harness.Eventually(t, harness.Patience, fmt.Sprint(count, " async calls"), func() error {
			if calls = harness.Decode[[]reply.Callback](t, p.Send(t, withToken(call(fn, "/callbacks"), own))); len(calls) < count {
				return fmt.Errorf("%d have come", len(calls))
			}
			return nil
		})
		return calls
	}
	for _, got := range received(2) {
		wantCaller(got.Header, "storefront")
	}

	fn.Update(t, onSchedule("@every 1s"))
	fn.WaitSettled(t)
	wantCaller(received(1)[0].Header, "")
}

func TestATeamCannotTouchAnothersAsyncCallOfTheSameID(t *testing.T) {
	t.Parallel()
	p, _ := twoTeams(t, cluster.StartQueue(t).Setting)
	secrets := map[string]string{}
	for _, team := range []string{"shop", "blog"} {
		secrets[team] = newToken(t, p.Client, team, "deploy", team)
		request := p.Deploy(t, harness.Namespace(team), harness.Abrupt).AsyncRequest(t, "/sleep?for=2m", "", "")
		request.Header.Set("X-Call-Id", "order-1")
		p.Send(t, request).Want(t, http.StatusAccepted)
	}
	as := func(team, method, target string) harness.Reply {
		return p.Send(t, withToken(p.NewRequest(t, method, target, nil), secrets[team]))
	}
	as("shop", http.MethodDelete, "/async-function/order-1").Want(t, http.StatusAccepted)
	for team, ended := range map[string]bool{"shop": true, "blog": false} {
		if call := harness.Decode[report.Call](t, as(team, http.MethodGet, "/system/function/_async?id=order-1")); call.Namespace != team || call.State.Ended() != ended {
			t.Errorf("%s sees %+v", team, call)
		}
	}
	if list := harness.Decode[api.AsyncList](t, as("shop", http.MethodGet, "/system/function/_async")); len(list.Calls) != 0 {
		t.Errorf("shop sees %+v", list)
	}
	as("blog", http.MethodDelete, "/async-function/order-1").Want(t, http.StatusAccepted)
}

func TestTheShippedInstallationServesAPrivateFunction(t *testing.T) {
	t.Parallel()
	name := harness.UniqueName(t)
	secret := newToken(t, cluster.Gateway, name, "invoke", "")
	fn := cluster.Gateway.DeployReady(t, needsToken)
	fn.Call(t, "/").Want(t, http.StatusUnauthorized)
	request := withToken(cluster.Gateway.NewRequest(t, http.MethodGet, fn.Path("/echo"), nil), secret)
	if got := harness.Decode[reply.Echo](t, cluster.Gateway.Send(t, request)).Header; got.Get(callerHeader) != name || got.Get("Authorization") != "" {
		t.Errorf("the function got %v", got)
	}
	if revoked := harness.Run(t, cluster.Gateway.Command(t, "token", "revoke", name)); revoked.Code != 0 {
		t.Errorf("token revoke: %+v", revoked)
	}
}
