package console

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const (
	callTimeout = 30 * time.Second
	// maxCallBody bounds the body that is sent, and the part of the reply that is shown.
	maxCallBody = 64 << 10
	// maxCallHead bounds the path and the headers together.
	maxCallHead = 8 << 10
	// Encoding may triple a form.
	maxCallForm = 3 * (maxCallBody + maxCallHead)
)

var methods = []string{http.MethodPost, http.MethodGet, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodHead, http.MethodOptions}

// callForm calls one function, or with no name the one that the visitor types.
type callForm struct{ Function string }

func (callForm) template() string  { return "invoke.html" }
func (callForm) Methods() []string { return methods }

// reply is what the form shows of a call.
type reply struct {
	// Status is zero if Problem says why there is none.
	Status  int
	Problem string
	Took    time.Duration
	Header  string
	// Size is that of the whole body.
	Size int64
	kept []byte
}

// Write keeps the start of the body, and counts the rest.
func (r *reply) Write(p []byte) (int, error) {
	r.kept = append(r.kept, p[:min(len(p), maxCallBody-len(r.kept))]...)
	r.Size += int64(len(p))
	return len(p), nil
}

func (r *reply) Body() string       { return strings.ToValidUTF8(string(r.kept), "\ufffd") }
func (r *reply) Cut() bool          { return r.Size > maxCallBody }
func (r *reply) StatusText() string { return http.StatusText(r.Status) }

// call sends the function only what the form holds: nothing of the browser's own request.
func (c *Console) call(r *request, v visitor, _ string) error {
	form, err := r.form(maxCallForm)
	if err != nil {
		return err
	}
	local, err := parseCall(form)
	if err == nil {
		err = v.Check(token.Invoke, local.Function.Namespace)
	}
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), callTimeout)
	defer cancel()
	shown, began := new(reply), time.Now()
	local.Caller, local.Claim, local.Withdraw, local.Reply = v.Name, budget.Of(r.Conn()), ctx, func(int) io.Writer { return shown }
	outcome, err := c.config.Proxy.Call(ctx, local)
	shown.Status, shown.Problem, shown.Header, shown.Took = outcome.Status, outcome.Failure, strings.ToValidUTF8(outcome.Header, "\ufffd"), time.Since(began)
	if errors.Is(err, context.DeadlineExceeded) {
		shown.Problem = fmt.Sprintf("The reply had not ended after %v, which is the form's limit.", callTimeout)
	} else if err != nil {
		shown.Problem = err.Error()
	}
	c.config.Logger.Info("console call", "author", v.Name, "of", local.Function.String(), "status", shown.Status, "from", r.RemoteIP().String())
	r.SetContentType("text/html; charset=utf-8")
	return templates.ExecuteTemplate(r, "reply", shown)
}

func parseCall(form url.Values) (local proxy.Local, err error) {
	local.Method, local.Body = form.Get("method"), []byte(form.Get("body"))
	switch {
	case !slices.Contains(methods, local.Method):
		return local, orchestrators.Invalid("the method must be one of %s", strings.Join(methods, ", "))
	case len(local.Body) > maxCallBody:
		return local, orchestrators.Invalid("the body is larger than the form's limit, %d KiB: use curl", maxCallBody>>10)
	case len(form.Get("path"))+len(form.Get("headers")) > maxCallHead:
		return local, orchestrators.Invalid("the path and the headers are larger than the form's limit, %d KiB", maxCallHead>>10)
	}
	if local.Function, err = spec.ParseQualifiedID(form.Get("function"), ""); err != nil {
		return local, err
	}
	local.Path = escapePath(form.Get("path"))
	local.Header, err = headerLines(form.Get("headers"))
	return local, err
}

// escapePath takes a path as a browser's address bar would.
func escapePath(typed string) string {
	var path strings.Builder
	path.WriteByte('/')
	for _, b := range []byte(strings.TrimPrefix(strings.TrimSpace(typed), "/")) {
		if b <= ' ' || b > '~' || b == '#' {
			fmt.Fprintf(&path, "%%%02X", b)
		} else {
			path.WriteByte(b)
		}
	}
	return path.String()
}

func headerLines(typed string) (string, error) {
	var lines strings.Builder
	host := "gateway:8080" // as one function calls another
	for line := range strings.Lines(typed) {
		name, value, found := strings.Cut(line, ":")
		name, value = strings.TrimSpace(name), strings.TrimSpace(value)
		switch {
		case !found && name == "":
		case !found || !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value):
			return "", orchestrators.Invalid("%.40q is not a header: write one on each line, like Content-Type: application/json", strings.TrimSpace(line))
		case strings.EqualFold(name, proxy.HeaderAsync):
			return "", orchestrators.Invalid("the form makes no async call: leave %s out", proxy.HeaderAsync)
		case strings.EqualFold(name, "Content-Length"), strings.EqualFold(name, "Transfer-Encoding"):
			// The proxy says the length of the body that it sends.
		case strings.EqualFold(name, "Host"):
			host = value
		default:
			lines.WriteString(name + ": " + value + "\r\n")
		}
	}
	return "Host: " + host + "\r\n" + lines.String(), nil
}
