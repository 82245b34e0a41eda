package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const (
	// answerTimeout bounds the wait for the orchestrator, and deployTimeout that for a registry as well.
	answerTimeout = 5 * time.Second
	deployTimeout = 15 * time.Second

	// anyLogin is what a route needs if it has nothing to hide, or shows each caller only its own.
	anyLogin token.Role = "any"
)

type route struct {
	method string
	// needs is the role that the caller must have, in the namespace that the request names.
	needs   token.Role
	handle  func(context.Context, *request) error
	timeout time.Duration
	// parameters are all that the query may hold.
	parameters []string
}

// routeTable is keyed by the path. One that ends in a slash is followed by a name.
func (a *API) routeTable() map[string][]route {
	const get, post, put, del = fasthttp.MethodGet, fasthttp.MethodPost, fasthttp.MethodPut, fasthttp.MethodDelete
	const view, deploy, admin = token.View, token.Deploy, token.Admin
	namespace := []string{"namespace"}
	oneNamespace := []route{
		{get, view, a.readNamespace, answerTimeout, nil},
		{post, admin, a.createNamespace, answerTimeout, nil},
		{put, admin, a.updateNamespace, answerTimeout, nil},
		{del, admin, a.deleteNamespace, answerTimeout, nil},
	}
	tokens := []route{
		{get, admin, a.listTokens, answerTimeout, nil},
		{post, admin, a.createToken, answerTimeout, nil},
		{del, admin, a.revokeToken, answerTimeout, nil},
	}
	return map[string][]route{
		"/system/info": {{get, anyLogin, a.info, answerTimeout, nil}},
		"/system/functions": {
			{get, anyLogin, a.listFunctions, answerTimeout, []string{"namespace", "usage"}},
			{post, deploy, a.deployFunction, deployTimeout, namespace},
			{put, deploy, a.updateFunction, deployTimeout, namespace},
			{del, deploy, a.deleteFunction, answerTimeout, namespace},
		},
		"/system/function/": {
			{get, view, a.readFunction, answerTimeout, []string{"namespace", "usage", "replicas", "history", "events", "since"}},
		},
		"/system/function/" + AsyncCalls: {
			{get, view, a.readAsync, answerTimeout, []string{"function", "namespace", "state", "limit", "id", "content"}},
		},
		"/system/scale-function/": {{post, deploy, a.scaleFunction, answerTimeout, namespace}},
		"/system/secrets": {
			{get, view, a.listSecrets, answerTimeout, namespace},
			{post, deploy, a.createSecret, answerTimeout, namespace},
			{put, deploy, a.updateSecret, answerTimeout, namespace},
			{del, deploy, a.deleteSecret, answerTimeout, namespace},
		},
		"/system/logs": {
			{get, view, a.readLogs, answerTimeout, []string{"name", "namespace", "instance", "revision", "tail", "since", "follow"}},
		},
		"/system/namespaces":                        {{get, anyLogin, a.listNamespaces, answerTimeout, nil}},
		"/system/namespace":                         oneNamespace,
		"/system/namespace/":                        oneNamespace,
		"/system/tokens":                            tokens,
		"/system/namespace/" + TokensThroughGateway: tokens,
		"/async-function/":                          {{del, deploy, a.cancelAsync, answerTimeout, nil}},
	}
}

func (a *API) dispatch(r *request) error {
	path := strings.TrimSuffix(string(r.Path()), "/")
	if path == "/healthz" {
		if !r.IsGet() && !r.IsHead() {
			return r.wrongMethod(fasthttp.MethodGet, fasthttp.MethodHead)
		}
		return a.health(r)
	}
	if !strings.HasPrefix(path, "/system/") {
		if routes, _ := a.routesAt(path); routes == nil {
			return noRoute(path)
		}
	}
	if r.caller = a.config.Guard.Login(r.RequestCtx); r.caller.Refused != nil {
		return r.caller.Refused
	}
	return a.route(r)
}

// route serves a request whose caller is known.
func (a *API) route(r *request) error {
	path := strings.TrimSuffix(string(r.Path()), "/")
	routes, name := a.routesAt(path)
	var allowed []string
	for _, route := range routes {
		if route.method == string(r.Method()) {
			r.route, r.name = route, name
			return r.serve()
		}
		allowed = append(allowed, route.method)
	}
	if allowed == nil {
		return noRoute(path)
	}
	return r.wrongMethod(allowed...)
}

func (a *API) routesAt(path string) (routes []route, name string) {
	if routes, ok := a.routes[path]; ok && !strings.HasSuffix(path, "/") {
		return routes, ""
	}
	for start, routes := range a.routes {
		if name, ok := strings.CutPrefix(path, start); ok && strings.HasSuffix(start, "/") {
			return routes, strings.TrimSpace(name)
		}
	}
	return nil, ""
}

func (r *request) serve() error {
	if r.route.needs != anyLogin {
		if err := r.caller.CheckRole(r.route.needs); err != nil {
			return err
		}
	}
	for key, value := range r.QueryArgs().All() {
		if !slices.Contains(r.route.parameters, string(key)) {
			return orchestrators.Invalid("the query parameter %.80q is not known here: this route takes [%s]", key, strings.Join(r.route.parameters, ", "))
		}
		if first := r.QueryArgs().PeekBytes(key); string(first) != string(value) {
			return orchestrators.Invalid("the query gives %s as both %.80q and %.80q: give one value", key, first, value)
		}
	}
	if !r.IsGet() {
		if err := r.readBody(); err != nil {
			return err
		}
	}
	// Not the request's own context, which ends when shutdown begins: a write that has begun should finish.
	ctx, cancel := context.WithTimeout(context.Background(), r.route.timeout)
	defer cancel()
	return r.route.handle(ctx, r)
}

func noRoute(path string) error {
	return refusal{fasthttp.StatusNotFound, fmt.Sprintf("nothing is served at %.120q: functions are called at /function/NAME, and listed at /system/functions", path)}
}

func (r *request) wrongMethod(allowed ...string) error {
	list := strings.Join(allowed, ", ")
	r.Response.Header.Set(fasthttp.HeaderAllow, list)
	return refusal{fasthttp.StatusMethodNotAllowed, "this route takes " + list}
}
