package proxy

import (
	"errors"
	"io"
	"net"
	"net/http"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
)

// replyStream is a reply's body, as the server writes it after Serve has returned.
// The server always closes it, which ends the call.
type replyStream struct {
	call *call
	body io.Reader
	// chunksTo, if set, gets each piece after the first as a chunk, in one write where the server would make three.
	chunksTo io.Writer
}

func (c *call) streamReply() error {
	stream := &replyStream{call: c, body: c.replies}
	length := c.reply.Header.ContentLength()
	if length >= chunked {
		c.reply.StreamBody = true
		if err := c.reply.ReadBody(c.replies, 0); err != nil {
			return errBadReply
		}
		stream.body = c.reply.BodyStream()
	}
	if err := c.ctx.SetWriteDeadline(c.deadline); err != nil {
		return errCallerLeft
	}
	c.pool.beginStream(&c.ticket, c.ctx.Conn())
	if length < 0 && !c.http11 {
		c.streamUntilClose(stream)
		return nil
	}
	c.ctx.Response.SetBodyStream(stream, max(length, chunked))
	// A first chunk that is already here takes the header along.
	c.ctx.Response.ImmediateHeaderFlush = length >= 0 || c.replies.Buffered() == 0
	c.copyReplyHeader()
	c.finishHeader()
	c.streaming = true
	return nil
}

// streamUntilClose serves an HTTP/1.0 caller, to whom fasthttp would send chunks.
func (c *call) streamUntilClose(stream *replyStream) {
	c.copyReplyHeader()
	c.finishHeader()
	c.ctx.Response.SetConnectionClose()
	caller := c.ctx.Conn()
	_, err := caller.Write(c.ctx.Response.Header.Header())
	if err == nil {
		_, err = stream.copyTo(caller)
	}
	if beneath := socket.Beneath(caller); err != nil && beneath != nil {
		// Only a reset tells this caller that the reply is not whole.
		_ = beneath.Reset()
	}
	c.ctx.HijackSetNoResponse(true)
	c.ctx.Hijack(func(net.Conn) {})
}

func (s *replyStream) Read(p []byte) (int, error) { return s.body.Read(p) }

// SupportsBodyWriteTo makes the server call WriteTo.
func (s *replyStream) SupportsBodyWriteTo() bool { return true }

// WriteTo writes the body. After an error the server closes the connection
// short of the length or the last chunk, which is how the caller can tell.
func (s *replyStream) WriteTo(w io.Writer) (int64, error) {
	from, to := &s.call.reply.Header, &s.call.ctx.Response.Header
	if from.ContentLength() >= 0 {
		// The server flushes chunks, but would sit on the pieces of a body with a length.
		w = s.call.ctx.Conn()
	} else {
		s.chunksTo = s.call.ctx.Conn()
	}
	written, err := s.copyTo(w)
	for name := range from.Trailers() {
		for _, value := range from.PeekAllTrailer(string(name)) {
			to.AddBytesKV(name, value)
		}
	}
	return written, err
}

// copyTo gathers what has already come into one write, and never waits for
// the replica while it has something for the caller.
func (s *replyStream) copyTo(w io.Writer) (written int64, err error) {
	c := s.call
	buffer := newCopyBuffer(c.claim)
	defer buffer.release()
	if c.replies.Buffered() >= smallBufferSize {
		buffer.enlarge()
	}
	sent, filled := chunkPrefix, chunkPrefix
	flush := func() (err error) {
		switch {
		case sent == filled:
			return nil
		case s.chunksTo != nil && written > 0:
			err = writeChunk(s.chunksTo, buffer.bytes[sent-chunkPrefix:], filled-sent)
		default:
			_, err = w.Write(buffer.bytes[sent:filled])
		}
		written, sent, c.neutral = written+int64(filled-sent), filled, err != nil
		return err
	}
	c.beforeRead = flush
	for {
		end := len(buffer.bytes) - len(crlf)
		n, readErr := s.body.Read(buffer.bytes[filled:end])
		filled += n
		if readErr == nil && filled < end && c.replies.Buffered() > 0 {
			continue
		}
		if err := flush(); err != nil {
			return written, err
		}
		if filled > end/4*3 {
			buffer.enlarge()
		}
		sent, filled = chunkPrefix, chunkPrefix
		if errors.Is(readErr, io.EOF) && (c.readErr == nil || c.reply.Header.ContentLength() < chunked) {
			c.keepConn = c.readErr == nil && !c.reply.Header.ConnectionClose()
			return written, nil
		}
		if readErr != nil {
			c.noteCut()
			c.proxy.config.Logger.Debug("reply cut short", "function", c.id.String(), "replica", c.endpoint.ID, "error", readErr)
			return written, io.ErrUnexpectedEOF
		}
	}
}

// noteCut counts a reply that broke off as an error, unless its caller was the cause.
func (c *call) noteCut() {
	known := &failure{status: http.StatusBadGateway}
	errors.As(c.readErr, &known)
	c.neutral = c.neutral || known.status == statusCallerLeft || c.upload != nil && c.upload.broken.Load()
	if !c.neutral {
		c.status = known.status
	}
}

func (s *replyStream) Close() error {
	if c := s.call; c != nil {
		s.call = nil
		c.end()
		c.recycle()
	}
	return nil
}

// tunnel joins caller and replica after a WebSocket handshake, until either closes.
func (c *call) tunnel() {
	c.copyReplyHeader()
	c.finishHeader()
	header := &c.ctx.Response.Header
	header.Set(fasthttp.HeaderConnection, "Upgrade")
	header.Set(fasthttp.HeaderUpgrade, "websocket")
	early, _ := c.replies.Peek(c.replies.Buffered())
	opening := append(header.AppendBytes(nil), early...)
	c.dropReply()

	replica := c.conn.Conn
	_ = replica.SetDeadline(time.Time{})
	c.pool.beginStream(&c.ticket, c.ctx.Conn())
	c.streaming = true
	c.ctx.HijackSetNoResponse(true)
	c.ctx.Hijack(func(caller net.Conn) {
		defer c.end()
		if _, err := caller.Write(opening); err != nil {
			return
		}
		done := make(chan struct{})
		go func() {
			defer close(done)
			_, _ = io.Copy(replica, caller)
			_ = replica.Close()
		}()
		_, _ = io.Copy(caller, replica)
		_ = replica.Close()
		_ = caller.SetReadDeadline(longAgo)
		<-done
	})
}
