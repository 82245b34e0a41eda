package proxy

import (
	"bytes"
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
)

// maxReplay is the largest body that is kept, to be sent again after a watchdog's
// 429. It is also how much a watchdog reads before it gives that answer.
const maxReplay = 256 << 10

// An upload copies a request's body to the replica while the call reads the
// reply, so that a function may answer before or while it reads.
type upload struct {
	caller  net.Conn
	replica *conn
	body    io.Reader
	length  int
	claim   *budget.Claim
	cost    int // what the claim holds for the upload until it ends

	consumed atomic.Bool // body is read to its end, and will not be touched again
	broken   atomic.Bool // body is cut short or malformed
	done     chan struct{}

	// What follows belongs to the upload's goroutine until done is closed.
	kept     []byte
	keeping  bool // kept is all that was read so far
	replay   bool // body reads from kept
	complete bool
}

func (c *call) startUpload() {
	u := &upload{
		caller: c.ctx.Conn(), replica: c.conn, body: c.ctx.RequestBodyStream(), length: c.bodyLength, claim: c.claim,
		keeping: c.limited && c.bodyLength <= maxReplay, done: make(chan struct{}),
	}
	if earlier := c.upload; earlier != nil {
		u.body, u.kept, u.keeping, u.replay = bytes.NewReader(earlier.kept), earlier.kept, true, true
		u.consumed.Store(true)
	} else {
		u.cost = c.bodyCost()
		// From here the call's own timeout applies, however long it was held.
		_ = u.caller.SetReadDeadline(time.Time{})
	}
	c.upload = u
	go u.run()
}

func (u *upload) run() {
	defer close(u.done)
	buffer := newCopyBuffer(u.claim)
	defer buffer.release()
	if u.length > smallBufferSize {
		buffer.enlarge()
	}

	for total := 0; ; {
		space := buffer.bytes[chunkPrefix : len(buffer.bytes)-len("\r\n"+lastChunk)]
		n, err := u.body.Read(space)
		total += n
		end := errors.Is(err, io.EOF) && (u.length == chunked || total == u.length)
		if err != nil && !end {
			// Closing keeps the function from taking half a body for the whole.
			u.broken.Store(true)
			_ = u.replica.Close()
			return
		}
		if total > maxReplay {
			u.kept, u.keeping = nil, false
		} else if u.keeping && !u.replay {
			u.keep(space[:n])
		}
		if end = end || total == u.length; end {
			u.consumed.Store(true)
			u.claim.Add(-u.cost)
		}
		piece := space[:n]
		if u.length == chunked {
			piece = frameChunk(buffer.bytes, n, end)
		}
		if _, err := u.replica.Write(piece); err != nil || end {
			u.complete = err == nil
			return
		}
		if n > len(buffer.bytes)/2 {
			buffer.enlarge()
		}
	}
}

// keep gives up if memory is short, and a watchdog's 429 then goes to the caller.
func (u *upload) keep(piece []byte) {
	before := cap(u.kept)
	u.kept = append(u.kept, piece...)
	if more := cap(u.kept) - before; more > 0 && !u.claim.Grow(more) {
		u.kept, u.keeping = nil, false
	}
}

// stop ends the upload, and reports whether the replica got the whole body.
func (u *upload) stop() bool {
	if !u.consumed.Load() {
		_ = u.caller.SetReadDeadline(longAgo)
	}
	_ = u.replica.SetWriteDeadline(longAgo)
	<-u.done
	return u.complete
}

// bodyUnread reports whether part of the request may still be on the caller's connection.
func (c *call) bodyUnread() bool {
	return c.streamsBody() && (c.upload == nil || !c.upload.consumed.Load())
}

// canSendAgain reports whether the whole request is still at hand.
func (c *call) canSendAgain() bool {
	if c.upload == nil {
		return true
	}
	if c.bodyUnread() {
		return false
	}
	c.upload.stop()
	return c.upload.keeping
}
