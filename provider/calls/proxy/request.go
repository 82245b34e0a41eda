package proxy

import (
	"bytes"
	"io"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
)

const (
	// chunked is fasthttp's length of a body that comes in chunks.
	chunked = -1
	// maxInlineBody is the largest body that travels with its header in one write.
	// fasthttp has read one of that size before the call starts.
	maxInlineBody = 8 << 10
)

func (c *call) readRequestHeader() {
	header := &c.ctx.Request.Header
	c.headOnly, c.http11 = header.IsHead(), header.IsHTTP11()
	if length := header.ContentLength(); length >= chunked {
		c.bodyLength = length
	}
	if c.bodyLength == chunked {
		c.findWholeChunks()
	}
	c.webSocket = c.http11 && c.bodyLength == 0 &&
		bytes.EqualFold(header.PeekCanonical([]byte(fasthttp.HeaderUpgrade)), []byte("websocket")) && header.ConnectionUpgrade()

	c.pinned = bytes.EqualFold(header.PeekCanonical([]byte(headerRevision)), []byte("newest"))

	if c.callID = append(c.callID[:0], header.PeekCanonical([]byte(headerCallID))...); len(c.callID) == 0 {
		c.callID = appendCallID(c.callID)
	}
	if c.startTime = append(c.startTime[:0], header.PeekCanonical([]byte(headerStartTime))...); len(c.startTime) == 0 {
		c.startTime = strconv.AppendInt(c.startTime, c.ctx.Time().UnixNano(), 10)
	}
	c.request = c.request[:0]
}

// A session is a caller's connection, as package server passes it on.
type session interface {
	AfterHeader(*fasthttp.RequestHeader) []byte
}

// findWholeChunks spares a small body the upload. The gateway sends every body in chunks.
func (c *call) findWholeChunks() {
	if caller, ok := c.ctx.Conn().(session); ok {
		if early := caller.AfterHeader(&c.ctx.Request.Header); wholeChunks(early, func([]byte) {}) {
			c.wholeChunks = early
		}
	}
}

func (c *call) streamsBody() bool {
	return c.bodyLength == chunked && c.wholeChunks == nil || c.bodyLength > maxInlineBody
}

// sendOnIdle uses the kept-alive connection, if the call has one that is still open
// and silent. It returns how many bytes of the request that took.
func (c *call) sendOnIdle() (sent int) {
	if c.conn == nil {
		return 0
	}
	c.startTimeout()
	if c.streamsBody() {
		return socket.SendIfIdle(c.conn.Conn, c.request)
	}
	return socket.Prompt(c.conn.Conn, c.request)
}

func (c *call) startTimeout() {
	now := time.Now()
	c.deadline = now.Add(c.timeout)
	// If these fail, so does the write.
	_ = c.conn.SetReadDeadline(now.Add(min(c.timeout, checkInterval)))
	_ = c.conn.SetWriteDeadline(c.deadline)
}

// buildRequest does its work once, as an inline body can be read only once.
func (c *call) buildRequest() error {
	if len(c.request) > 0 {
		return nil
	}
	header := &c.ctx.Request.Header
	out := append(append(c.request, header.Method()...), ' ')
	if !bytes.HasPrefix(c.subPath, []byte("/")) {
		out = append(out, '/')
	}
	out = append(append(out, c.subPath...), " HTTP/1.1\r\nHost: "...)
	if host := header.Host(); len(host) > 0 {
		out = append(out, host...)
	} else {
		out = c.endpoint.Addr.AppendTo(out)
	}
	out = c.appendHeaders(append(out, "\r\n"...))

	switch {
	case c.webSocket:
		out = append(out, "Connection: Upgrade\r\nUpgrade: websocket\r\n"...)
	case c.bodyLength == chunked:
		out = append(out, "Transfer-Encoding: chunked\r\n"...)
	case len(header.PeekCanonical([]byte(fasthttp.HeaderContentLength))) > 0:
		out = append(strconv.AppendInt(append(out, "Content-Length: "...), int64(c.bodyLength), 10), "\r\n"...)
	}
	c.request = append(out, "\r\n"...)
	if c.bodyLength != 0 && !c.streamsBody() && c.appendInlineBody() != nil {
		return errBadBody
	}
	return nil
}

func (c *call) appendInlineBody() (err error) {
	body := c.ctx.RequestBodyStream()
	if c.bodyLength == chunked {
		c.request = append(c.request, c.wholeChunks...)
		_, err = io.Copy(io.Discard, body)
		return err
	}
	start := len(c.request)
	c.request = slices.Grow(c.request, c.bodyLength)[:start+c.bodyLength]
	_, err = io.ReadFull(body, c.request[start:])
	return err
}

func (c *call) appendHeaders(out []byte) []byte {
	header := &c.ctx.Request.Header
	connection := header.PeekAll(fasthttp.HeaderConnection)
	var hasFor, hasHost, hasProto bool
	// Only this view of the headers keeps cookies and repeated names as they were sent.
	for name, value := range header.AllInOrder() {
		if hopByHop(name, connection) || withheld(name, value) || c.public != nil && c.public.drops(name) {
			continue
		}
		switch string(name) {
		case fasthttp.HeaderHost, headerCallID, headerStartTime, HeaderAsync:
			continue
		case fasthttp.HeaderExpect, fasthttp.HeaderTrailer:
			// The server has answered the one, and a request's trailers are not passed on.
			continue
		case headerForwardedFor:
			hasFor = true
		case headerForwardedHost:
			hasHost = true
		case headerForwardedProto:
			hasProto = true
		}
		out = appendHeader(out, name, value)
	}
	out = appendHeader(out, headerCallID, c.callID)
	out = appendHeader(out, headerStartTime, c.startTime)
	if c.callerName != "" {
		out = appendHeader(out, headerCaller, c.callerName)
	}
	if !hasFor {
		ip, _ := netip.AddrFromSlice(c.ctx.RemoteIP())
		out = append(ip.Unmap().AppendTo(append(out, headerForwardedFor+": "...)), "\r\n"...)
	}
	if host := header.Host(); !hasHost && len(host) > 0 {
		out = appendHeader(out, headerForwardedHost, host)
	}
	if c.public != nil {
		out = c.public.appendHeaders(out, hasProto)
	}
	return out
}
