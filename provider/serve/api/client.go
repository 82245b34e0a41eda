package api

import (
	"context"
	"encoding/json"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// Client uses the API from inside the process, for a caller who has logged in elsewhere.
// Its requests take the routes of any other, with their roles, their hidden values and their log of writes.
type Client struct {
	api    *API
	caller token.Caller
	from   net.Addr
}

// Client returns the API as that caller has it.
func (a *API) Client(caller token.Caller, from net.Addr) Client { return Client{a, caller, from} }

// Function returns one status, with its replicas, history and events.
func (c Client) Function(id spec.ID) (status FunctionStatus, err error) {
	query := url.Values{"namespace": {id.Namespace}, "replicas": {"1"}, "history": {"1"}, "events": {"1"}}
	err = c.read("/system/function/"+id.Name, query, &status)
	return status, err
}

// Functions returns those that the caller may view, of every namespace, in no order.
// It alone takes no route, which would encode them all. So it leaves out their specs, which hold variables.
func (c Client) Functions() ([]report.Function, error) {
	if err := c.caller.CheckRole(token.View); err != nil {
		return nil, err
	}
	visible := slices.DeleteFunc(c.api.config.Control.All(), func(f report.Function) bool { return !c.caller.May(token.View, f.ID.Namespace) })
	for i := range visible {
		visible[i].Spec = nil
	}
	return visible, nil
}

// Namespaces lists the caller's.
func (c Client) Namespaces() (names []string, err error) {
	err = c.read("/system/namespaces", nil, &names)
	return names, err
}

// AsyncCalls lists those in a state, or with none the unfinished and the failed. An empty function means any.
func (c Client) AsyncCalls(function string, state report.CallState, limit int) (list AsyncList, err error) {
	query := url.Values{"function": {function}, "state": {string(state)}, "limit": {strconv.Itoa(limit)}}
	err = c.read("/system/function/"+AsyncCalls, query, &list)
	return list, err
}

// ChangeRollout promotes, aborts or undoes.
func (c Client) ChangeRollout(id spec.ID, action RolloutAction) error {
	d := deployment{RolloutAction: action}
	d.Service, d.Namespace = id.Name, id.Namespace
	return c.write(d)
}

// ChangeAsync retries or cancels a call of that namespace. Callers choose IDs, so another may have the same.
func (c Client) ChangeAsync(namespace string, change AsyncChange) error {
	if err := c.caller.Check(token.View, namespace); err != nil {
		return err
	}
	c.caller.Namespaces = []string{namespace}
	return c.write(deployment{Async: &change})
}

// FollowLogs opens a function's logs, from its last lines on. Send must be called on the result.
func (c Client) FollowLogs(id spec.ID, tail int) (stream *logs.Stream, err error) {
	r := c.newRequest(fasthttp.MethodGet, "/system/logs", url.Values{"name": {id.String()}, "tail": {strconv.Itoa(tail)}, "follow": {"1"}})
	r.route = c.api.routes["/system/logs"][0]
	r.route.handle = func(ctx context.Context, r *request) error {
		query, err := logQuery(r)
		if err == nil {
			stream, err = c.api.config.Logs.Open(ctx, query)
		}
		return err
	}
	err = r.serve()
	return stream, err
}

// Status is the one that the API would answer an error with.
func Status(err error) int { return statusOf(err) }

func (c Client) read(path string, query url.Values, answer any) error {
	r := c.newRequest(fasthttp.MethodGet, path, query)
	if err := c.send(r); err != nil {
		return err
	}
	return json.Unmarshal(r.Response.Body(), answer)
}

func (c Client) write(d deployment) error {
	r := c.newRequest(fasthttp.MethodPut, "/system/functions", nil)
	var err error
	r.body, err = json.Marshal(d)
	if err != nil {
		return err
	}
	return c.send(r)
}

func (c Client) newRequest(method, path string, query url.Values) *request {
	r := &request{RequestCtx: new(fasthttp.RequestCtx), caller: c.caller}
	r.Init(new(fasthttp.Request), c.from, nil)
	r.Request.Header.SetMethod(method)
	r.Request.SetRequestURI(path + "?" + query.Encode())
	return r
}

func (c Client) send(r *request) error {
	err := c.api.route(r)
	c.api.finish(r, err)
	if err != nil {
		return refusal{r.Response.StatusCode(), strings.TrimSpace(string(r.Response.Body()))}
	}
	return nil
}
