package proxy

import (
	"bufio"
	"context"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const (
	// checkInterval is how often a call that waits looks whether its caller is still there.
	checkInterval = 80 * time.Millisecond
	findTimeout   = 10 * time.Second
	// maxKeptScratch keeps one call with huge headers from growing the recycled calls for good.
	maxKeptScratch = 16 << 10
)

// longAgo is a deadline that ends a read or a write at once.
var longAgo = time.Unix(1, 0)

// A call is one request on its way through the proxy.
type call struct {
	ticket
	scratch

	proxy   *Proxy
	pool    *Pool // set from arrival until the end
	ctx     *fasthttp.RequestCtx
	local   *localCaller // set if the provider itself is the caller
	public  *Public      // set if it came to a public port
	id      spec.ID
	subPath []byte // with the query
	// callerName is that of a token for the function's namespace.
	callerName string

	// The request's header is not read once an upload runs, since trailers are added to it.
	headOnly, http11, webSocket bool
	bodyLength                  int // or chunked
	// wholeChunks is a chunked body, with its framing, if all of it came with the header.
	wholeChunks []byte

	claim    *budget.Claim
	reserved int // what reserve has added to the claim

	upload     *upload
	deadline   time.Time
	replies    *bufio.Reader
	received   int          // bytes from the replica
	readErr    error        // why reading from the replica stopped
	beforeRead func() error // runs before each read that may wait for the replica

	replyHeaderSize int // 0 for a small one
	status          int
	neutral         bool // the caller or the provider ended it
	keepConn        bool
	streaming       bool // the call outlives Serve
}

// scratch is the memory that calls hand on to each other.
type scratch struct {
	callID, startTime, request []byte
	reply                      *fasthttp.Response
}

var calls = sync.Pool{New: func() any { return &call{scratch: scratch{reply: &fasthttp.Response{}}} }}

func newCall(proxy *Proxy, ctx *fasthttp.RequestCtx) *call {
	c := calls.Get().(*call)
	c.proxy, c.ctx, c.status = proxy, ctx, http.StatusInternalServerError
	c.claim = budget.Of(ctx.Conn())
	c.readRequestHeader()
	return c
}

func (c *call) recycle() {
	if max(cap(c.request), c.replyHeaderSize) <= maxKeptScratch {
		*c = call{scratch: c.scratch}
		calls.Put(c)
	}
}

// run leaves the function's reply, or the means to stream it, in c.ctx.
func (c *call) run() error {
	var ok bool
	if c.public != nil {
		c.id, c.subPath = c.public.Function, c.public.SubPath
	} else if c.id, c.subPath, ok = parseTarget(c.ctx.Request.Header.RequestURI()); !ok {
		return errBadName
	}
	if c.ctx.IsConnect() {
		return errConnect
	}
	c.identify()
	held, err := c.enter()
	if errors.Is(err, errUnknown) {
		if err = c.find(); err == nil {
			held, err = c.enter()
		}
	}
	for err == nil {
		if held {
			err = c.wait()
		} else if !c.reserveToSend() {
			err, c.keepConn = errOverloaded, true
		}
		if err != nil {
			break
		}
		var didNotRun *refusal
		if didNotRun, err = c.attempt(); didNotRun == nil {
			break
		}
		c.dropReply()
		held, err = c.pool.sendBack(&c.ticket, *didNotRun)
	}
	return err
}

func (c *call) enter() (held bool, err error) {
	pool := c.proxy.lookUp(c.id)
	if pool == nil {
		return false, errUnknown
	}
	held, err = pool.arrive(&c.ticket)
	if _, refused := errors.AsType[*token.Refusal](err); !refused && !errors.Is(err, errUnknown) {
		c.pool = pool
	}
	return held, err
}

func (c *call) wait() error {
	if !c.reserveToWait(&c.pool.heldMemory) {
		refused, refuse := context.WithCancelCause(context.Background())
		refuse(errOverloaded)
		return c.pool.wait(refused, &c.ticket)
	}
	err := c.whileCallerWaits(func(ctx context.Context) error {
		if err := c.pool.wait(ctx, &c.ticket); err != nil {
			return err
		}
		return c.awaitMemory(ctx)
	})
	if err == nil && c.callerLeft() {
		return errCallerLeft
	}
	return err
}

func (c *call) find() error {
	find := c.proxy.config.Find
	if find == nil {
		return errUnknown
	}
	if !c.reserveToWait(&c.proxy.findMemory) {
		return errOverloaded
	}
	return c.whileCallerWaits(func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, findTimeout)
		defer cancel()
		switch err := find(ctx, c.id); {
		case err == nil:
			return nil
		case errors.Is(err, orchestrators.ErrNotFound):
			return errUnknown
		case errors.Is(context.Cause(ctx), errCallerLeft):
			return errCallerLeft
		default:
			// Callers need no login, and the error may hold addresses and paths.
			c.proxy.config.Logger.Warn("cannot tell whether a function exists", "function", c.id.String(), "error", err)
			return errCannotFind
		}
	})
}

// attempt tries the ticket's replica. It returns a refusal only if the function provably did not run.
func (c *call) attempt() (*refusal, error) {
	if err := c.buildRequest(); err != nil {
		return nil, err
	}
	sent := c.sendOnIdle()
	if sent == 0 {
		if why, err := c.dial(); why != nil || err != nil {
			return why, err
		}
		c.startTimeout()
		if sent, _ = c.conn.Write(c.request); sent == 0 {
			return &hungUp, nil
		}
	}
	// If the write broke off, reading the reply tells why.
	if sent == len(c.request) && c.streamsBody() {
		c.startUpload()
	}
	if err := c.readReplyHeader(); err != nil {
		if c.closedBeforeRequest(sent) {
			return &hungUp, nil
		}
		return nil, err
	}
	if c.limited && refusedByWatchdog(&c.reply.Header) && c.canSendAgain() {
		return &full, nil
	}
	return nil, c.relayReply()
}

// end gives back all that the call holds.
func (c *call) end() {
	if c.upload != nil && !c.upload.stop() {
		c.keepConn = false
	}
	if c.replies != nil && c.replies.Buffered() > 0 {
		c.keepConn = false
	}
	c.dropReply()
	if c.pool != nil {
		c.pool.depart(&c.ticket, c.status, c.neutral, c.keepConn)
	}
	c.upload, c.pool = nil, nil
}

// whileCallerWaits runs a step whose context ends, with errCallerLeft, if the caller leaves.
func (c *call) whileCallerWaits(step func(context.Context) error) error {
	if c.local != nil {
		return c.local.whileWaiting(step)
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	if caller := socket.Beneath(c.ctx.Conn()); caller != nil {
		watch := time.AfterFunc(checkInterval, func() {
			for ctx.Err() == nil && !caller.HungUp() {
				time.Sleep(checkInterval)
			}
			cancel(errCallerLeft)
		})
		defer watch.Stop()
	}
	return step(ctx)
}

func (c *call) callerLeft() bool {
	if c.local != nil {
		return c.local.ctx.Err() != nil
	}
	caller := socket.Beneath(c.ctx.Conn())
	return caller != nil && caller.HungUp()
}
