package proxy

import (
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"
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
	answer := &failure{http.StatusBadGateway, err.Error()}
	errors.As(err, &answer)
	c.status = answer.status
	text := answer.text
	if c.id.Name != "" {
		text = c.id.String() + ": " + text
	}
	if c.status == http.StatusBadGateway || c.status == http.StatusGatewayTimeout {
		c.proxy.config.Logger.Warn("call failed", "status", c.status, "cause", text, "replica", c.endpoint.ID, "call_id", string(c.callID))
	}

	c.ctx.Error(text+"\n", c.status)
	header := &c.ctx.Response.Header
	header.Set("X-OpenFaaS-Internal", "proxy")
	if c.status == http.StatusServiceUnavailable {
		header.Set(fasthttp.HeaderRetryAfter, "1")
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
