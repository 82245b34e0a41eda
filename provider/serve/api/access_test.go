package api

import (
	"bufio"
	"bytes"
	"context"
	"encoding/base64"
	"encoding/hex"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/access"
)

func withoutLogin(c *Config) { c.Guard = access.New(nil, nil, c.Logger) }

// secretOf is the token of a holder that is written ROLE_NAMESPACE,NAMESPACE.
func secretOf(holder string) string {
	return string(token.NewSecret(hex.EncodeToString([]byte(holder))))
}

// Grant knows every secretOf, until a token is revoked.
func (c *control) Grant(secret token.Secret) *token.Grant {
	holder, _ := hex.DecodeString(secret.Name())
	role, namespaces, ok := strings.Cut(string(holder), "_")
	if !ok || c.revoked.Load() {
		return nil
	}
	return &token.Grant{Name: role + "er", Role: token.Role(role), Namespaces: strings.Split(namespaces, ",")}
}

func (c *control) RefreshToken(context.Context, string) error { return nil }
func (c *control) Tokens() []token.Grant                      { return nil }

func (c *control) CreateToken(_ context.Context, grant token.Grant) (token.Secret, error) {
	return "caravan_made_hunter2", c.note("create token %s", grant.Name)
}

func (c *control) RevokeToken(_ context.Context, name string) error {
	c.revoked.Store(true)
	return c.note("revoke token %s", name)
}

// queue holds one call, "c", in the namespace shop.
type queue struct{ *control }

func (queue) State(...string) report.Queue { return report.Queue{} }

func (queue) List(_ context.Context, filter async.Filter) ([]report.Call, bool, error) {
	if filter.Function.Namespace != "" && filter.Function.Namespace != "shop" {
		return nil, false, nil
	}
	return []report.Call{{ID: "c", Namespace: "shop"}}, false, nil
}

func (c queue) Show(ctx context.Context, name async.CallName, _ bool) (report.Call, error) {
	return report.Call{ID: "c", Namespace: "shop"}, c.Cancel(ctx, name)
}

func (c queue) Retry(ctx context.Context, name async.CallName) error { return c.Cancel(ctx, name) }

func (c queue) Cancel(_ context.Context, name async.CallName) error {
	if name.Namespace != "" && name.Namespace != "shop" {
		return orchestrators.Errorf(orchestrators.ErrNotFound, "no such call")
	}
	return c.note("use call %s", name.ID)
}

func (s served) as(holder, line string) string {
	s.t.Helper()
	return s.with("Bearer "+secretOf(holder), line)
}

// with sends the request in one write: this bare server closes the connection as soon as it has refused one.
func (s served) with(authorization, line string) string {
	s.t.Helper()
	request := s.request(line)
	body := must.Value(io.ReadAll(request.Body))
	request = must.Value(http.NewRequestWithContext(s.t.Context(), request.Method, request.URL.String(), bytes.NewReader(body)))
	request.Header.Set("Authorization", authorization)
	return s.send(request)
}

// shopRequests has the least role for every way of asking about the namespace shop. It must cover the route table.
var shopRequests = map[string]token.Role{
	`GET /system/info`:       anyLogin,
	`GET /system/namespaces`: anyLogin,

	`GET /system/functions?namespace=shop`:             token.View,
	`GET /system/function/_all?namespace=shop`:         token.View,
	`GET /system/function/a.shop?history=1&replicas=1`: token.View,
	`GET /system/function/a?namespace=shop`:            token.View,
	`GET /system/function/_async?namespace=shop`:       token.View,
	`GET /system/function/_async?function=a.shop`:      token.View,
	`GET /system/function/_async?id=c`:                 token.View,
	`GET /system/secrets?namespace=shop`:               token.View,
	`GET /system/logs?name=a.shop`:                     token.View,
	`GET /system/namespace/shop`:                       token.View,

	`POST /system/functions {"service":"a","namespace":"shop","image":"r.test/a"}`: token.Deploy,
	`PUT /system/functions?namespace=shop {"service":"a","image":"r.test/a"}`:      token.Deploy,
	`PUT /system/functions {"service":"a","namespace":"shop","undo":{}}`:           token.Deploy,
	`PUT /system/functions {"service":"a","namespace":"shop","promote":{}}`:        token.Deploy,
	`PUT /system/functions {"service":"a","namespace":"shop","abort":{}}`:          token.Deploy,
	`PUT /system/functions {"async":{"retry":"c"}}`:                                token.Deploy,
	`PUT /system/functions {"async":{"cancel":"c"}}`:                               token.Deploy,
	`GET /system/function/_async?id=c&content=1`:                                   token.Deploy,
	`DELETE /async-function/c`:                                                     token.Deploy,
	`DELETE /system/functions {"functionName":"a.shop"}`:                           token.Deploy,
	`POST /system/scale-function/a.shop {"replicas":1}`:                            token.Deploy,
	`POST /system/secrets {"name":"a","namespace":"shop","value":"hunter2"}`:       token.Deploy,
	`PUT /system/secrets {"name":"a","namespace":"shop","value":"hunter2"}`:        token.Deploy,
	`DELETE /system/secrets?namespace=shop {"name":"a"}`:                           token.Deploy,

	`POST /system/namespace {"name":"shop"}`:                    token.Admin,
	`PUT /system/namespace {"name":"shop"}`:                     token.Admin,
	`DELETE /system/namespace {"name":"shop"}`:                  token.Admin,
	`POST /system/namespace/shop`:                               token.Admin,
	`PUT /system/namespace/shop {}`:                             token.Admin,
	`DELETE /system/namespace/shop`:                             token.Admin,
	`GET /system/tokens`:                                        token.Admin,
	`POST /system/tokens {"name":"a","role":"view"}`:            token.Admin,
	`DELETE /system/tokens {"name":"a"}`:                        token.Admin,
	`GET /system/namespace/_tokens`:                             token.Admin,
	`POST /system/namespace/_tokens {"name":"a","role":"view"}`: token.Admin,
	`DELETE /system/namespace/_tokens {"name":"a"}`:             token.Admin,
}

func serveShop(t *testing.T, adjust ...func(*Config)) served {
	s := serve(t, adjust...)
	s.do(`POST /system/functions {"service":"a","namespace":"shop","image":"r.test/a","envProcess":"run hunter2","envVars":{"key":"hunter2"}}`)
	s.taken()
	return s
}

func TestEveryRouteIsInTheListOfRequests(t *testing.T) {
	a := newAPI(&control{})
	for path, routes := range a.routes {
		for i, route := range routes {
			covered := false
			for request := range shopRequests {
				parts := strings.FieldsFunc(request, func(r rune) bool { return r == ' ' || r == '?' })
				found, _ := a.routesAt(parts[1])
				covered = covered || parts[0] == route.method && len(found) > i && &found[i] == &routes[i]
			}
			if !covered {
				t.Errorf("%s %s has no entry in shopRequests", route.method, path)
			}
		}
	}
}

func TestEachRequestNeedsItsRoleInItsNamespace(t *testing.T) {
	allowed := map[token.Role][]string{
		anyLogin:     {"invoke_shop", "view_shop", "deploy_shop", "deploy_other", "view_*", "deploy_other,shop"},
		token.View:   {"view_shop", "deploy_shop", "view_*", "deploy_other,shop"},
		token.Deploy: {"deploy_shop", "deploy_other,shop"},
	}
	for request, needs := range shopRequests {
		s := serveShop(t)
		for _, holder := range allowed[anyLogin] {
			got, calls := s.as(holder, request), s.taken()
			switch {
			case slices.Contains(allowed[needs], holder):
				if !answers(got, "20") {
					t.Errorf("%s by %s answered %s", request, holder, got)
				}
			case !answers(got, "403") && !answers(got, "404 no such call"), calls != "":
				t.Errorf("%s by %s answered %s after %q", request, holder, got, calls)
			}
		}
		if got := s.do(request); !answers(got, "20") {
			t.Errorf("%s with the password answered %s", request, got)
		}
	}
}

func TestNoRequestPassesWithoutALogin(t *testing.T) {
	basic := func(login string) string { return "Basic " + base64.StdEncoding.EncodeToString([]byte(login)) }
	for line := range shopRequests {
		s := serve(t)
		for _, header := range []string{"", "Basic", "Bearer", "Bearer " + secretOf("nobody"), basic(user + ":"), basic("root:" + password), "Bearer " + password} {
			if got := s.with(header, line); !answers(got, "401") || s.taken() != "" {
				t.Errorf("%s with %q answered %s", line, header, got)
			}
		}
	}
	s, open := serve(t), serve(t, withoutLogin)
	for _, request := range []*http.Request{s.request("GET /healthz"), s.request("HEAD /healthz"), open.request("GET /system/functions")} {
		request.Header.Del("Authorization")
		if got := s.send(request); !answers(got, "200") {
			t.Errorf("%s answered %s", request.URL, got)
		}
	}
}

func TestListsShowOnlyWhatTheTokenMaySee(t *testing.T) {
	s := serveShop(t)
	for request, want := range map[string]string{
		"GET /system/functions": "200 []", "GET /system/secrets": "200 []", "GET /system/namespaces": "200 []",
		"GET /system/function/_async": `"calls":[]}`,
	} {
		if got := s.as("deploy_other", request); !strings.HasSuffix(got, want) {
			t.Errorf("%s answered %s", request, got)
		}
		if got := s.as("deploy_shop,openfaas-fn", request); !answers(got, "200") || strings.HasSuffix(got, want) {
			t.Errorf("%s in its own namespaces answered %s", request, got)
		}
	}
}

func TestAViewerSeesNoVariablesValue(t *testing.T) {
	s := serveShop(t)
	for _, request := range []string{"GET /system/functions?namespace=shop", "GET /system/function/a.shop"} {
		if got := s.as("view_shop", request); strings.Contains(got, "hunter2") || !strings.Contains(got, `"key":"(hidden)"`) {
			t.Errorf("%s answered %s", request, got)
		}
		if got := s.as("deploy_shop", request); !strings.Contains(got, `"key":"hunter2"`) {
			t.Errorf("%s answered %s to a deployer", request, got)
		}
	}
	revision := func(value string) report.Revision {
		return report.Revision{Spec: &spec.Spec{Sent: spec.Sent{EnvProcess: value, Env: map[string]string{"key": value}}}}
	}
	got := newHistory([]report.Revision{revision("hunter1"), revision("hunter2")}, false)[1].Changes
	if want := []string{"envProcess: (hidden) -> (hidden)", "env key: (hidden) -> (hidden)"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

func TestWritesAreLoggedWithTheirAuthorAndNoValue(t *testing.T) {
	var log bytes.Buffer
	var logging sync.Mutex
	s := serveShop(t, func(c *Config) { c.Logger = hclog.New(&hclog.LoggerOptions{Output: &log, Mutex: &logging}) })
	writes := 1
	for request := range shopRequests {
		if s.do(request); !strings.HasPrefix(request, "GET") {
			writes++
		}
	}
	s.revoked.Store(false)
	s.as("deploy_shop", `PUT /system/secrets {"name":"key","namespace":"shop","value":"hunter2"}`)
	logging.Lock()
	defer logging.Unlock()
	if text := log.String(); strings.Count(text, "author=admin") != writes || strings.Contains(text, "hunter2") ||
		!strings.Contains(text, "author=deployer method=PUT path=/system/secrets of=key.shop status=202") {
		t.Errorf("after %d writes with the password:\n%s", writes, text)
	}
}

func TestARevokedTokenEndsItsLogStream(t *testing.T) {
	s := serve(t)
	request := s.request("GET /system/logs?name=a.shop&follow=true")
	request.SetBasicAuth("anyone", secretOf("view_shop"))
	response, err := http.DefaultClient.Do(request)
	must.OK(t, err)
	defer response.Body.Close()
	_, err = bufio.NewReader(response.Body).ReadString('\n')
	must.OK(t, err)
	s.revoked.Store(true)
	_, err = io.ReadAll(response.Body)
	must.OK(t, err)
}
