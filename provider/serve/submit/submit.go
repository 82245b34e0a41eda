// Package submit answers the requests that queue an async call. Only those to a private function need a token.
package submit

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/decide/callback"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const (
	// firstPiece is the memory that a body gets before any of it has come.
	firstPiece   = 64 << 10
	writeTimeout = 30 * time.Second
)

var (
	errMethod     = errors.New("an async call is a POST")
	errBadName    = orchestrators.Errorf(orchestrators.ErrNotFound, "no such function: the path is /async-function/NAME or /async-function/NAME.NAMESPACE")
	errBadBody    = orchestrators.Invalid("the request's body is cut short or malformed")
	errOverloaded = errors.New("the provider is overloaded: it has no memory for this request")
)

// refusals are the errors whose text anyone may read.
var refusals = []struct {
	kind   error
	status int
}{
	{errMethod, fasthttp.StatusMethodNotAllowed},
	{errOverloaded, fasthttp.StatusServiceUnavailable},
	{async.ErrNoQueue, fasthttp.StatusServiceUnavailable},
	{async.ErrQueueFull, fasthttp.StatusServiceUnavailable},
	{async.ErrFunctionFull, fasthttp.StatusTooManyRequests},
	{async.ErrTooLarge, fasthttp.StatusRequestEntityTooLarge},
	{orchestrators.ErrInvalid, fasthttp.StatusBadRequest},
	{orchestrators.ErrNotFound, fasthttp.StatusNotFound},
}

// Handler stores what it is sent in a queue.
type Handler struct {
	Queue *async.Queue
	// Identify returns who has sent a request. Without it nobody has a token.
	Identify func(*fasthttp.RequestCtx) token.Caller
	Logger   hclog.Logger

	memory budget.Account
}

// Wanted reports whether a call is an async one. The gateway answers /async-function/
// by itself, so behind it a header asks for the same.
func Wanted(c *fasthttp.RequestCtx) bool {
	if bytes.HasPrefix(c.URI().PathOriginal(), []byte(callback.AsyncRoute)) {
		return true
	}
	value := c.Request.Header.PeekCanonical([]byte(proxy.HeaderAsync))
	if len(value) == 0 {
		return false
	}
	wanted, err := spec.ParseBool(string(value))
	return wanted || err != nil
}

// Serve answers a request that is Wanted. It expects the server of package server.
func (h *Handler) Serve(c *fasthttp.RequestCtx) {
	id, startTime, header := proxy.Detach(c)
	r := request{RequestCtx: c, memory: &h.memory}
	if h.Identify != nil {
		r.caller = h.Identify(c)
	}
	if err := r.submit(h.Queue, id, header); err != nil {
		h.refuse(c, err)
	} else {
		c.SetStatusCode(fasthttp.StatusAccepted)
		c.Response.Header.Set("X-Call-Id", id)
		c.Response.Header.Set("X-Start-Time", startTime)
	}
	// What is left of the body would be read as the next request.
	if length := c.Request.Header.ContentLength(); !r.bodyRead && (length > 0 || length == chunked) {
		c.SetConnectionClose()
	}
	_ = c.SetWriteDeadline(time.Now().Add(writeTimeout))
}

func (h *Handler) refuse(c *fasthttp.RequestCtx, err error) {
	status, text := fasthttp.StatusServiceUnavailable, "the call cannot be queued now: `faas-caravan async list` says why"
	for _, refusal := range refusals {
		if errors.Is(err, refusal.kind) {
			status, text = refusal.status, err.Error()
			break
		}
	}
	turnedAway, forToken := errors.AsType[*token.Refusal](err)
	if forToken {
		status, text = turnedAway.Status, err.Error()
	}
	h.Logger.Debug("refused an async call", "status", status, "error", err)
	c.Error(text+"\n", status)
	c.Response.Header.Set(fasthttp.HeaderXContentTypeOptions, "nosniff")
	if forToken {
		turnedAway.Explain(c.Response.Header.Set)
	}
	switch status {
	case fasthttp.StatusMethodNotAllowed:
		c.Response.Header.Set(fasthttp.HeaderAllow, fasthttp.MethodPost)
	case fasthttp.StatusTooManyRequests, fasthttp.StatusServiceUnavailable:
		c.Response.Header.Set(fasthttp.HeaderRetryAfter, "1")
	}
}

// chunked is fasthttp's length of a body that comes in chunks.
const chunked = -1

type request struct {
	*fasthttp.RequestCtx
	caller   token.Caller
	memory   *budget.Account
	bodyRead bool
}

func (r *request) submit(queue *async.Queue, id, header string) error {
	route := callback.AsyncRoute
	if !bytes.HasPrefix(r.URI().PathOriginal(), []byte(route)) {
		route = callback.SyncRoute
		if _, err := spec.ParseBool(string(r.Request.Header.Peek(proxy.HeaderAsync))); err != nil {
			return orchestrators.Invalid("%s: %w", proxy.HeaderAsync, err)
		}
	}
	if !r.IsPost() {
		return errMethod
	}
	function, name, path, ok := proxy.ParseTarget(r.Request.Header.RequestURI(), route)
	if !ok {
		return errBadName
	}
	if !budget.Of(r.Conn()).Move(r.memory, async.Copies*len(header)) {
		return errOverloaded
	}
	return queue.Submit(async.Submission{ID: id, Function: function, Caller: r.caller, Name: string(name), Path: string(path), Header: header}, r.readBody)
}

// readBody takes memory as the body comes, so a caller that only announces a large one holds little.
func (r *request) readBody(limit int) (body []byte, err error) {
	length, stream := r.Request.Header.ContentLength(), r.RequestBodyStream()
	most := limit + 1
	switch {
	case length > limit:
		return nil, async.ErrTooLarge
	case stream == nil || length == 0 || length < chunked:
		return nil, nil
	case length > 0:
		most = length
	}
	for len(body) < most && err == nil {
		if len(body) == cap(body) {
			more := min(max(len(body), firstPiece), most-len(body))
			if !budget.Of(r.Conn()).Grow(async.Copies * more) {
				return nil, errOverloaded
			}
			body = slices.Grow(body, more)[: len(body) : len(body)+more]
		}
		var n int
		n, err = stream.Read(body[len(body):cap(body)])
		body = body[:len(body)+n]
	}
	switch {
	case len(body) > limit:
		return nil, async.ErrTooLarge
	case length == chunked && !errors.Is(err, io.EOF), length > 0 && len(body) < length:
		return nil, errBadBody
	}
	r.bodyRead = true
	return body, nil
}
