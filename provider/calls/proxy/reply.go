package proxy

import (
	"bufio"
	"errors"
	"net/http"
	"sync"
	"time"

	"github.com/valyala/fasthttp"
)

// writeGrace is how long a caller has to take a reply that is complete.
const writeGrace = 30 * time.Second

var readers = sync.Pool{New: func() any { return bufio.NewReaderSize(nil, bufferSize) }}

// readReplyHeader reads up to the final header, passing on the interim ones.
func (c *call) readReplyHeader() error {
	c.replies = readers.Get().(*bufio.Reader)
	c.replies.Reset(c)
	header := &c.reply.Header
	header.SetNoDefaultContentType(true)
	for {
		if err := c.parseReplyHeader(); err != nil {
			return c.whyNoReply(err)
		}
		c.replied = time.Now()
		switch status := header.StatusCode(); {
		case status >= http.StatusOK, status == http.StatusSwitchingProtocols && c.webSocket:
			return nil
		case status < http.StatusContinue, status == http.StatusSwitchingProtocols:
			return errBadReply
		case status != http.StatusContinue && c.http11:
			c.copyReplyHeader()
			c.allowWriting()
			_, err := c.ctx.Conn().Write(c.ctx.Response.Header.Header())
			c.ctx.Response.Header.Reset()
			if err != nil {
				return errCallerLeft
			}
		}
	}
}

// whyNoReply prefers what the connection said to parseErr.
func (c *call) whyNoReply(parseErr error) error {
	var known *failure
	switch {
	case c.aborted.Load():
		return errLost
	case errors.As(c.readErr, &known):
		return known
	case c.upload != nil && c.upload.broken.Load():
		if c.callerLeft() {
			return errCallerLeft
		}
		return errBadBody
	case c.readErr != nil:
		return errNoReply
	case errors.Is(parseErr, bufio.ErrBufferFull):
		return errBigReply
	default:
		return errBadReply
	}
}

// refusedByWatchdog recognises the 429 of a watchdog's limiter. One that a handler
// passes on from another function has the same mark, but also the duration that
// the watchdog adds to whatever ran.
func refusedByWatchdog(header *fasthttp.ResponseHeader) bool {
	return header.StatusCode() == http.StatusTooManyRequests &&
		string(header.Peek("X-OpenFaaS-Internal")) == "faas-middleware" &&
		len(header.Peek("X-Duration-Seconds")) == 0
}

// relayReply hands the reply to the server: whole if it has all come, else as a stream.
func (c *call) relayReply() error {
	header, response := &c.reply.Header, &c.ctx.Response
	c.status = header.StatusCode()
	length := header.ContentLength()
	buffered, _ := c.replies.Peek(c.replies.Buffered())
	switch {
	case c.status == http.StatusSwitchingProtocols:
		c.tunnel()
		return nil
	case c.headOnly || c.status == http.StatusNoContent || c.status == http.StatusNotModified:
		if length >= 0 {
			response.Header.SetContentLength(length)
		}
	case length >= 0 && length <= len(buffered):
		response.SetBody(buffered[:length])
		_, _ = c.replies.Discard(length)
	case length == chunked && wholeChunks(buffered, response.AppendBody):
		_, _ = c.replies.Discard(len(buffered))
	default:
		response.ResetBody()
		return c.streamReply()
	}
	c.keepConn = !header.ConnectionClose()
	c.copyReplyHeader()
	c.finishHeader()
	c.allowWriting()
	return nil
}

// copyReplyHeader copies, because deleting a header in fasthttp reorders the others.
func (c *call) copyReplyHeader() {
	from, to := &c.reply.Header, &c.ctx.Response.Header
	to.SetStatusCode(from.StatusCode())
	to.SetNoDefaultContentType(true)
	connection := from.PeekAll(fasthttp.HeaderConnection)
	keepTrailers := from.ContentLength() == chunked && c.http11
	for name, value := range from.All() {
		switch {
		case hopByHop(name, connection), string(name) == fasthttp.HeaderTrailer && !keepTrailers:
		case string(name) == fasthttp.HeaderDate:
			// The server writes its own.
		case string(name) == fasthttp.HeaderContentType:
			to.SetContentTypeBytes(value)
		default:
			to.AddBytesKV(name, value)
		}
	}
}

func (c *call) finishHeader() {
	header := &c.ctx.Response.Header
	if len(header.PeekCanonical([]byte(headerCallID))) == 0 {
		header.AddBytesV(headerCallID, c.callID)
	}
	if len(header.PeekCanonical([]byte(headerStartTime))) == 0 {
		header.AddBytesV(headerStartTime, c.startTime)
	}
	// Said now, or the caller might send its next call into a connection about to close.
	// It also keeps the server away from a body that the upload is still reading.
	if c.bodyUnread() {
		header.SetConnectionClose()
	}
	// An idle connection would keep a huge header's memory, uncharged.
	if c.replyHeaderSize > maxKeptScratch && c.status != http.StatusSwitchingProtocols {
		header.SetConnectionClose()
	}
}

// allowWriting also makes the server send the reply before it starts on a pipelined request.
func (c *call) allowWriting() { _ = c.ctx.SetWriteDeadline(time.Now().Add(writeGrace)) }

// dropReply forgets what the replica has said.
func (c *call) dropReply() {
	if c.replies != nil {
		c.reply.Reset()
		c.replies.Reset(nil)
		readers.Put(c.replies)
	}
	c.replies, c.received, c.readErr, c.beforeRead = nil, 0, nil, nil
}
