// Package console serves the operator's web pages, on a port that serves no function.
//
// Every address gives the same empty page, whose script then asks for the content with the
// session in a header: see session.go. All that is shown or changed goes through package api.
package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"strings"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/serve/access"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
	"github.com/faas-caravan/faas-caravan/provider/serve/console/history"
)

// chunked is fasthttp's length of a body that comes in chunks.
const chunked = -1

// securityHeaders go with every reply. A function's page is of the same site, so each names the origin.
var securityHeaders = [...][2]string{
	{"Content-Security-Policy", "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types console"},
	{"X-Frame-Options", "DENY"},
	{"Cross-Origin-Opener-Policy", "same-origin"},
	{"Cross-Origin-Resource-Policy", "same-origin"},
	{"X-Content-Type-Options", "nosniff"},
	{"Referrer-Policy", "no-referrer"},
	{"Cache-Control", "no-store"},
}

// Config is what a console shows, and through what.
type Config struct {
	API   *api.API
	Guard *access.Guard
	// User is the one that goes with the password.
	User    string
	Proxy   *proxy.Proxy
	Peers   *peers.Peers
	History *history.History
	// Examine makes the checks of `faas-caravan doctor`, in a bounded time.
	Examine               func(context.Context) []orchestrators.Finding
	Orchestrator, Release string
	Logger                hclog.Logger
}

// Console answers the requests to its port.
type Console struct {
	config  Config
	doctor  doctor
	streams atomic.Int32
}

// New starts nothing.
func New(config Config) *Console {
	return &Console{config: config, doctor: doctor{examine: config.Examine}}
}

// refusal is an error that the API has no status for.
type refusal struct {
	status int
	text   string
}

func (r refusal) Error() string { return r.text }

var (
	errNoPage = refusal{fasthttp.StatusNotFound, "the console has no such page, and its port serves neither functions nor the API"}
	errForged = refusal{fasthttp.StatusForbidden, "only the console's own page may ask this"}
)

// request is one of the browser's, and its reply.
type request struct {
	*fasthttp.RequestCtx
	bodyRead bool
}

// Serve answers one request. It expects the server of package server.
func (c *Console) Serve(ctx *fasthttp.RequestCtx) {
	for _, header := range securityHeaders {
		ctx.Response.Header.Set(header[0], header[1])
	}
	r := &request{RequestCtx: ctx}
	if err := c.dispatch(r); err != nil {
		status := api.Status(err)
		if own, ok := errors.AsType[refusal](err); ok {
			status = own.status
		}
		r.SetStatusCode(status)
		r.replyText(err.Error())
	}
	// What is left of a streamed body would be read as the next request.
	if length := r.Request.Header.ContentLength(); !r.bodyRead && (length > 0 || length == chunked) {
		r.SetConnectionClose()
	}
}

func (c *Console) dispatch(r *request) error {
	path := string(r.Path())
	if file, found := publicFile(path); found && (r.IsGet() || r.IsHead()) {
		file.serve(r)
		return nil
	}
	first, rest, _ := strings.Cut(strings.TrimPrefix(path, "/"), "/")
	var serve func(r *request, v visitor, rest string) error
	switch string(r.Method()) + " " + first {
	case "POST login":
		if !r.fromOwnPage() {
			return errForged
		}
		return c.logIn(r)
	case "GET live":
		serve = c.streamPage
	case "GET logs":
		serve = c.streamLogs
	case "POST do":
		serve = c.act
	case "POST call":
		serve = c.call
	default:
		return errNoPage
	}
	if !r.fromOwnPage() {
		return errForged
	}
	v, err := c.identify(r)
	if err != nil {
		return err
	}
	return serve(r, v, rest)
}

// form reads a body of at most that size.
func (r *request) form(limit int) (url.Values, error) {
	length, stream := r.Request.Header.ContentLength(), r.RequestBodyStream()
	switch {
	case length == chunked:
		return nil, refusal{fasthttp.StatusLengthRequired, "the form must say its length"}
	case length > limit:
		return nil, refusal{fasthttp.StatusRequestEntityTooLarge, fmt.Sprintf("the form is larger than the limit, %d KiB", limit>>10)}
	case length <= 0 || stream == nil:
		return nil, nil
	}
	body := make([]byte, length)
	if _, err := io.ReadFull(stream, body); err != nil {
		return nil, orchestrators.Invalid("the form did not arrive whole: send it again")
	}
	r.bodyRead = true
	form, err := url.ParseQuery(string(body))
	if err != nil {
		// Its text would quote the form, which may hold the password.
		return nil, orchestrators.Invalid("the form is not URL-encoded")
	}
	return form, nil
}

func (r *request) replyText(text string) {
	r.SetContentType("text/plain; charset=utf-8")
	r.SetBodyString(text)
}
