package api

import (
	"context"
	"errors"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// statuses turns a kind of error into a status. The first match wins, so an outage is never a 404.
var statuses = []struct {
	kind   error
	status int
}{
	{orchestrators.ErrUnavailable, fasthttp.StatusServiceUnavailable},
	{context.DeadlineExceeded, fasthttp.StatusServiceUnavailable},
	{context.Canceled, fasthttp.StatusServiceUnavailable},
	{orchestrators.ErrInvalid, fasthttp.StatusBadRequest},
	{orchestrators.ErrConflict, fasthttp.StatusConflict},
	{orchestrators.ErrNotFound, fasthttp.StatusNotFound},
}

// refusal is an error of HTTP itself, which none of the kinds describes.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	if r, ok := errors.AsType[*token.Refusal](err); ok {
		return r.Status
	}
	for _, entry := range statuses {
		if errors.Is(err, entry.kind) {
			return entry.status
		}
	}
	return fasthttp.StatusInternalServerError
}

func (a *API) refuse(r *request, err error) {
	status, text := statusOf(err), err.Error()
	if text == context.DeadlineExceeded.Error() {
		text = "the orchestrator did not answer in time: try again"
	}
	if refusal, ok := errors.AsType[*token.Refusal](err); ok {
		refusal.Explain(r.Response.Header.Set)
	}
	switch status {
	case fasthttp.StatusServiceUnavailable:
		r.Response.Header.Set(fasthttp.HeaderRetryAfter, "1")
	case fasthttp.StatusInternalServerError:
		a.config.Logger.Error("request failed", "method", string(r.Method()), "path", string(r.Path()), "error", err)
	}
	r.replyText(status, text)
}
