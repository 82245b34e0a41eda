package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// answerTimeout bounds the wait for the orchestrator, and deployTimeout that for a registry as well.
	answerTimeout = 5 * time.Second
	deployTimeout = 15 * time.Second
)

type route struct {
	method  string
	handle  func(context.Context, *request) error
	timeout time.Duration
	// parameters are all that the query may hold.
	parameters []string
}

// routeTable is keyed by what follows /system/. A key that ends in a slash is followed by a name.
func (a *API) routeTable() map[string][]route {
	const get, post, put, del = fasthttp.MethodGet, fasthttp.MethodPost, fasthttp.MethodPut, fasthttp.MethodDelete
	namespace := []string{"namespace"}
	oneNamespace := []route{
		{get, a.readNamespace, answerTimeout, nil},
		{post, a.createNamespace, answerTimeout, nil},
		{put, a.updateNamespace, answerTimeout, nil},
		{del, a.deleteNamespace, answerTimeout, nil},
	}
	return map[string][]route{
		"info": {{get, a.info, answerTimeout, nil}},
		"functions": {
			{get, a.listFunctions, answerTimeout, []string{"namespace", "usage"}},
			{post, a.deployFunction, deployTimeout, namespace},
			{put, a.updateFunction, deployTimeout, namespace},
			{del, a.deleteFunction, answerTimeout, namespace},
		},
		"function/":              {{get, a.readFunction, answerTimeout, []string{"namespace", "usage", "replicas", "history"}}},
		"function/" + AsyncCalls: {{get, a.readAsync, answerTimeout, []string{"function", "namespace", "state", "limit", "id", "content"}}},
		"scale-function/":        {{post, a.scaleFunction, answerTimeout, namespace}},
		"secrets": {
			{get, a.listSecrets, answerTimeout, namespace},
			{post, a.createSecret, answerTimeout, namespace},
			{put, a.updateSecret, answerTimeout, namespace},
			{del, a.deleteSecret, answerTimeout, namespace},
		},
		"logs":       {{get, a.readLogs, answerTimeout, []string{"name", "namespace", "instance", "tail", "since", "follow"}}},
		"namespaces": {{get, a.listNamespaces, answerTimeout, nil}},
		"namespace":  oneNamespace,
		"namespace/": oneNamespace,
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
	key, ok := strings.CutPrefix(path, "/system/")
	callID, cancels := strings.CutPrefix(path, "/async-function/")
	if cancels = cancels && r.IsDelete(); !ok && !cancels {
		return noRoute(path)
	}
	if !a.guard.admits(r.Request.Header.Peek(fasthttp.HeaderAuthorization)) {
		r.Response.Header.Set(fasthttp.HeaderWWWAuthenticate, `Basic realm="faas-caravan"`)
		return refusal{fasthttp.StatusUnauthorized, "the user or password is missing or wrong: run `faas-cli login`"}
	}
	if cancels {
		r.name = callID
		return route{fasthttp.MethodDelete, a.cancelAsync, answerTimeout, nil}.serve(r)
	}
	if slash := strings.IndexByte(key, '/'); slash >= 0 {
		key, r.name = key[:slash+1], strings.TrimSpace(key[slash+1:])
	}

	if key == "function/" && r.name == AsyncCalls {
		key += AsyncCalls
	}

	var allowed []string
	for _, route := range a.routes[key] {
		if route.method == string(r.Method()) {
			return route.serve(r)
		}
		allowed = append(allowed, route.method)
	}
	if allowed == nil {
		return noRoute(path)
	}
	return r.wrongMethod(allowed...)
}

func (route route) serve(r *request) error {
	for key, value := range r.QueryArgs().All() {
		if !slices.Contains(route.parameters, string(key)) {
			return orchestrators.Invalid("the query parameter %.80q is not known here: this route takes [%s]", key, strings.Join(route.parameters, ", "))
		}
		if first := r.QueryArgs().PeekBytes(key); string(first) != string(value) {
			return orchestrators.Invalid("the query gives %s as both %.80q and %.80q: give one value", key, first, value)
		}
	}
	if route.method != fasthttp.MethodGet {
		if err := r.readBody(); err != nil {
			return err
		}
	}
	// Not the request's own context, which ends when shutdown begins: a write that has begun should finish.
	ctx, cancel := context.WithTimeout(context.Background(), route.timeout)
	defer cancel()
	return route.handle(ctx, r)
}

func noRoute(path string) error {
	return refusal{fasthttp.StatusNotFound, fmt.Sprintf("nothing is served at %.120q: functions are called at /function/NAME, and listed at /system/functions", path)}
}

func (r *request) wrongMethod(allowed ...string) error {
	list := strings.Join(allowed, ", ")
	r.Response.Header.Set(fasthttp.HeaderAllow, list)
	return refusal{fasthttp.StatusMethodNotAllowed, "this route takes " + list}
}
