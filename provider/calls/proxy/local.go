package proxy

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// ErrNotRun means that the function has not seen the call, which is to be made again.
var ErrNotRun = errors.New("no replica took the call")

// Local is a call that the provider makes by itself. It waits for a replica without a
// limit, behind every other call, and does not count toward Config.HoldLimit.
type Local struct {
	Function spec.ID
	// Method is by default POST.
	Method string
	// Caller is the token's name that the function is told, if any. A private function takes every local call.
	Caller string
	// Path is empty, or starts with / or ?. Header holds lines that each end in CRLF.
	Path, Header string
	Body         []byte
	// Claim is charged for the forwarding, but not for the bodies.
	Claim *budget.Claim
	// Withdraw ends the wait for a replica, but not a call that has been sent.
	Withdraw context.Context
	// Reply returns where the reply's body goes. A length below zero is unknown.
	Reply func(length int) io.Writer
}

// Outcome is how a local call ended.
type Outcome struct {
	Status int
	Header string
	// Failure is why the provider gave the status, in place of the function.
	Failure string
	// Sent is when the call went to a replica.
	Sent time.Time
}

// Call makes a local call, through the code that serves any other. Its errors are
// ErrNotRun, that of ctx, and that of a header that is not valid HTTP.
func (p *Proxy) Call(ctx context.Context, local Local) (Outcome, error) {
	caller := &localCaller{Local: local, ctx: ctx}
	request := new(fasthttp.RequestCtx)
	request.Init2(caller, nil, true)
	defer request.Response.Reset()
	head := cmp.Or(local.Method, http.MethodPost) + " " + pathPrefix + local.Function.String() + local.Path + " HTTP/1.1\r\n" + local.Header + "\r\n"
	if err := request.Request.Header.Read(bufio.NewReaderSize(strings.NewReader(head), len(head))); err != nil {
		return Outcome{}, errors.New("the call's path or headers are not valid HTTP")
	}
	request.Request.SetBodyStream(bytes.NewReader(local.Body), len(local.Body))

	c := newCall(p, request)
	c.local, c.patient, c.webSocket = caller, true, false
	defer c.recycle()
	defer c.end()
	err := c.run()
	if err == nil {
		err = c.readLocalReply()
	}
	outcome := Outcome{Sent: c.deadline.Add(-c.timeout)}
	if err != nil {
		c.fail(err)
	}
	switch {
	case ctx.Err() != nil:
		return Outcome{}, ctx.Err()
	case err == nil && refusedByWatchdog(&request.Response.Header):
		return Outcome{}, ErrNotRun
	case err == nil:
		outcome.Header = headerLines(&request.Response.Header)
	case c.status == http.StatusBadGateway, c.status == http.StatusGatewayTimeout:
		outcome.Failure = strings.TrimSpace(string(request.Response.Body()))
	default:
		return Outcome{}, fmt.Errorf("%w: %w", ErrNotRun, err)
	}
	outcome.Status = c.status
	return outcome, nil
}

// readLocalReply does what the server does after Serve.
func (c *call) readLocalReply() error {
	response := &c.ctx.Response
	stream, streams := response.BodyStream().(*replyStream)
	if !streams {
		_, err := c.local.Reply(len(response.Body())).Write(response.Body())
		return err
	}
	_, err := stream.copyTo(c.local.Reply(c.reply.Header.ContentLength()))
	stream.call = nil // Call ends it
	if err != nil {
		return c.whyNoReply(err)
	}
	return nil
}

func headerLines(header *fasthttp.ResponseHeader) string {
	var lines []byte
	for name, value := range header.All() {
		if !hopByHop(name, nil) && string(name) != fasthttp.HeaderTrailer {
			lines = appendHeader(lines, name, value)
		}
	}
	return string(lines)
}

// localCaller stands where a caller's connection would.
type localCaller struct {
	net.Conn // nil: nothing else is asked of a caller that has sent its whole request
	Local
	ctx context.Context
}

func (l *localCaller) Claim() *budget.Claim           { return l.Local.Claim }
func (*localCaller) Write(p []byte) (int, error)      { return len(p), nil }
func (*localCaller) RemoteAddr() net.Addr             { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)} }
func (*localCaller) SetReadDeadline(time.Time) error  { return nil }
func (*localCaller) SetWriteDeadline(time.Time) error { return nil }

// whileWaiting is whileCallerWaits for a local call.
func (l *localCaller) whileWaiting(step func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	leave := func() { cancel(errCallerLeft) }
	defer context.AfterFunc(l.ctx, leave)()
	defer context.AfterFunc(l.Withdraw, leave)()
	return step(ctx)
}

// Detach returns a request's headers as a replica would get them, for a Local call that is made later.
func Detach(ctx *fasthttp.RequestCtx) (callID, startTime, header string) {
	c := &call{ctx: ctx}
	c.readRequestHeader()
	lines := c.appendHeaders(make([]byte, 0, 512))
	if host := ctx.Request.Header.Host(); len(host) > 0 {
		lines = appendHeader(lines, fasthttp.HeaderHost, host)
	}
	return string(c.callID), string(c.startTime), string(lines)
}
