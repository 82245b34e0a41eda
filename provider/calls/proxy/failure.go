package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// statusCallerLeft is nginx's code for a call whose caller did not wait.
const statusCallerLeft = 499

// A failure is an answer that the provider gives in place of the function's.
type failure struct {
	status int
	text   string
}

func (f *failure) Error() string { return f.text }

func failf(status int, format string, args ...any) error {
	return &failure{status, fmt.Sprintf(format, args...)}
}

var (
	errBadName    = failf(http.StatusNotFound, "no such function: the path is /function/NAME or /function/NAME.NAMESPACE")
	errUnknown    = failf(http.StatusNotFound, "no such function")
	errCannotFind = failf(http.StatusServiceUnavailable, "cannot tell whether the function exists: the orchestrator cannot be read")
	errOverloaded = failf(http.StatusServiceUnavailable, "the provider is overloaded: it has no memory for more calls to this function")
	errConnect    = failf(http.StatusMethodNotAllowed, "CONNECT is not supported")
	errCallerLeft = failf(statusCallerLeft, "the caller closed the connection")
	errBadBody    = failf(http.StatusBadRequest, "the request's body is cut short or malformed")
	errLost       = failf(http.StatusBadGateway, "the replica was lost during the call")
	errNoReply    = failf(http.StatusBadGateway, "the replica closed the connection without a reply")
	errBadReply   = failf(http.StatusBadGateway, "the replica's reply is not valid HTTP")
	errBigReply   = failf(http.StatusBadGateway, "the reply's headers are larger than %d KiB", bufferSize>>10)
)

// fail answers with err in place of a reply.
func (c *call) fail(err error) {
	// Only a failure's text is fit for callers. The log gets that of any error.
	answer := &failure{http.StatusBadGateway, "the call failed in the provider: see its log"}
	errors.As(err, &answer)
	refusal, refused := errors.AsType[*token.Refusal](err)
	if refused {
		answer = &failure{refusal.Status, refusal.Text}
	}
	c.status, c.neutral = answer.status, answer.status == http.StatusServiceUnavailable
	text := answer.text
	switch {
	case c.public != nil && !refused:
		// The internet is told neither the function's name nor the state of the cluster.
		text = strings.ToLower(http.StatusText(c.status))
	case c.public == nil && c.id.Name != "":
		text = c.id.String() + ": " + text
	}
	if c.status == http.StatusBadGateway || c.status == http.StatusGatewayTimeout {
		c.proxy.config.Logger.Warn("call failed", "function", c.id.String(), "status", c.status, "cause", err, "replica", c.endpoint.ID, "call_id", string(c.callID))
	}

	c.ctx.Error(text+"\n", c.status)
	header := &c.ctx.Response.Header
	header.Set("X-OpenFaaS-Internal", "proxy")
	if c.status == http.StatusServiceUnavailable {
		header.Set(fasthttp.HeaderRetryAfter, "1")
	}
	if refused {
		refusal.Explain(header.Set)
	}
	if c.status == statusCallerLeft {
		header.SetConnectionClose()
	}
	c.finishHeader()
	c.allowWriting()
}

// seconds spells a limit as settings do: 60s, not 1m0s.
func seconds(d time.Duration) string {
	return strconv.FormatFloat(d.Seconds(), 'f', -1, 64) + "s"
}
