package api

import (
	"cmp"
	"context"
	"fmt"
	"reflect"
	"slices"
	"strconv"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const maxListedCalls = 1000

// Queue holds the async calls.
type Queue interface {
	State(namespaces ...string) report.Queue
	List(ctx context.Context, filter async.Filter) (calls []report.Call, more bool, err error)
	Show(ctx context.Context, name async.CallName, content bool) (report.Call, error)
	Retry(ctx context.Context, name async.CallName) error
	Cancel(ctx context.Context, name async.CallName) error
}

// AsyncCalls, in place of a function's name, reads the queue. It travels that way, and
// AsyncChange in a PUT, since the gateway forwards no route that it does not know.
//
//	GET /system/function/_async[?function=NAME][&namespace=NS][&state=STATE][&limit=N]  gives an AsyncList
//	GET /system/function/_async?id=CALL-ID[&content=1]                                  gives a report.Call
//
// A list without function or namespace covers every namespace of the caller's. Without a state it holds the calls that are
// unfinished or failed. The limit is 100 unless given, at most 1000; 0 asks only for the queue's state.
const AsyncCalls = "_async"

// AsyncList is the state of the queue, and calls in it. It is given with 200 also when the queue has a problem.
type AsyncList struct {
	Queue report.Queue  `json:"queue"`
	Calls []report.Call `json:"calls"`
	// More says that the limit left calls out.
	More bool `json:"more,omitempty"`
}

// AsyncChange names one call by its ID, in one of its fields. It is the only field, "async",
// of a PUT to /system/functions. The answer is 202, 404 for an unknown call, or 409 for one in the wrong state.
type AsyncChange struct {
	// Retry queues a failed call again, with all its attempts. If only its callback failed, only that is sent.
	Retry string `json:"retry,omitempty"`
	// Cancel ends a call that is unfinished, or discards one that has failed.
	Cancel string `json:"cancel,omitempty"`
}

func (a *API) readAsync(ctx context.Context, r *request) error {
	if r.QueryArgs().Has("id") {
		return a.showAsync(ctx, r)
	}
	filter, err := r.asyncFilter()
	if err != nil {
		return err
	}
	list := AsyncList{Queue: a.config.Queue.State(r.scope()...), Calls: []report.Call{}}
	namespaces := r.scope()
	if filter.Function.Namespace != "" {
		namespaces = []string{filter.Function.Namespace}
	}
	if list.Queue.Problem != "" || filter.Limit == 0 {
		namespaces = nil
	}
	for _, namespace := range namespaces {
		filter.Function.Namespace = namespace
		calls, more, err := a.config.Queue.List(ctx, filter)
		if err != nil {
			return err
		}
		if list.Calls, list.More = append(list.Calls, calls...), more; more {
			break
		}
		filter.Limit -= len(calls)
	}
	return r.reply(fasthttp.StatusOK, &list)
}

func (r *request) asyncFilter() (filter async.Filter, err error) {
	filter.State = report.CallState(r.query("state"))
	states := []report.CallState{
		report.CallWaiting, report.CallRunning, report.CallRetrying, report.CallCallingBack, report.CallDone, report.CallFailed, report.CallCancelled,
	}
	if filter.State != "" && !slices.Contains(states, filter.State) {
		return filter, orchestrators.Invalid("state: %.80q is not known: use one of %s", filter.State, states)
	}
	if filter.Limit, err = strconv.Atoi(cmp.Or(r.query("limit"), "100")); err != nil || filter.Limit < 0 || filter.Limit > maxListedCalls {
		return filter, orchestrators.Invalid("limit: give a whole number from 0 to %d", maxListedCalls)
	}
	if name := r.query("function"); name != "" {
		filter.Function, err = r.functionID(name, "")
	} else if r.query("namespace") != "" {
		filter.Function.Namespace, _, err = r.listedNamespace()
	}
	return filter, err
}

func (a *API) showAsync(ctx context.Context, r *request) error {
	content, err := r.flag("content")
	if err != nil {
		return err
	}
	// Headers and bodies may hold what variables do.
	if content && !r.seesValues() {
		return r.caller.CheckRole(token.Deploy)
	}
	var call report.Call
	err = r.withCall(ctx, r.query("id"), func(ctx context.Context, name async.CallName) (err error) {
		call, err = a.config.Queue.Show(ctx, name, content)
		return err
	})
	if err != nil {
		return err
	}
	// The bodies are encoded, and then copied to the reply.
	for _, stored := range []*report.Content{call.Request, call.Reply} {
		if stored != nil && !budget.Of(r.Conn()).Grow(async.Copies*len(stored.Body)) {
			return orchestrators.Errorf(orchestrators.ErrUnavailable, "the provider has no memory for the call's content now: try again")
		}
	}
	return r.reply(fasthttp.StatusOK, &call)
}

func (a *API) changeAsync(ctx context.Context, r *request, d deployment) error {
	switch change := d.Async; {
	case (change.Retry == "") == (change.Cancel == "") || !reflect.DeepEqual(d, deployment{Async: change}):
		return orchestrators.Invalid("async: send it alone, with a call's ID as either retry or cancel")
	case change.Retry != "":
		return r.accept(r.withCall(ctx, change.Retry, a.config.Queue.Retry))
	default:
		return r.accept(r.withCall(ctx, change.Cancel, a.config.Queue.Cancel))
	}
}

func (a *API) cancelAsync(ctx context.Context, r *request) error {
	return r.accept(r.withCall(ctx, r.name, a.config.Queue.Cancel))
}

// withCall acts in the first of the caller's namespaces that has a call with that ID. To the caller, no other call exists.
func (r *request) withCall(ctx context.Context, id string, act func(context.Context, async.CallName) error) (err error) {
	r.subject = fmt.Sprintf("async call %.80q", id)
	for _, namespace := range r.scope() {
		if err = act(ctx, async.CallName{Namespace: namespace, ID: id}); statusOf(err) != fasthttp.StatusNotFound {
			break
		}
	}
	return err
}
