package server

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
)

const (
	// smallBuffer holds the header of nearly every request.
	smallBuffer = 4 << 10
	// largeGrace is how long a session keeps its large buffer for another large header.
	largeGrace = 50 * time.Millisecond
)

var errOverloaded = errors.New("no memory for the request's header")

// A session is a connection as fasthttp sees it, above any TLS.
//
// A fasthttp server has one size of read buffer, which is also its limit on headers.
// So there are two servers. A session starts at the one with small buffers, is handed to
// the other when a header does not fit, and is handed back once it is idle.
type session struct {
	net.Conn
	conn *conn

	large        bool // it is at the server with large buffers
	lastWasLarge bool // its last header needed one
	// handingOver hides from the client that a server is giving the session up.
	handingOver bool
	// recent is the last smallBuffer bytes read, which are those in a buffer that has filled up.
	recent []byte
	unread []byte // what the next server reads first

	inHeader      bool // a header is awaited or being read
	seen, charged int  // the header's cost so far, and how much of it is in the claim
	overloaded    bool // the header could not be charged
}

// serve returns when the session has ended or been hijacked.
func (s *Server) serve(c *session) {
	c.awaitRequest()
	for server := s.small; ; {
		if err := server.ServeConn(c); err != nil && !c.handingOver {
			s.config.Logger.Trace("a connection failed", "error", err)
		}
		// After a hijack the session belongs to another goroutine, which never writes this field.
		if !c.handingOver {
			return
		}
		c.handingOver, c.large = false, !c.large
		if c.large {
			server, c.unread, c.recent = s.large, c.recent, nil
		} else {
			server, c.unread = s.small, nil
			c.awaitRequest()
		}
	}
}

// outgrow starts the handover to the server with large buffers, if there is memory for one.
func (c *session) outgrow() {
	c.handingOver = c.conn.listener.grow(c.conn, maxHeaderSize)
	c.overloaded = !c.handingOver
}

func (c *session) awaitRequest() {
	c.inHeader, c.seen, c.charged = true, 0, ordinaryHeaderCost
	buffer := 0
	if c.large {
		buffer = maxHeaderSize
	}
	_ = c.SetReadDeadline(c.conn.wait(buffer).Add(idleTimeout))
	c.conn.endless.Store(false)
	c.conn.idle.Store(true)
}

func (c *session) Read(p []byte) (int, error) {
	if len(c.unread) > 0 {
		n := copy(p, c.unread)
		c.unread = c.unread[n:]
		return n, nil
	}
	if c.overloaded {
		return 0, errOverloaded
	}
	// A server that reads while idle has nothing in its buffer.
	if c.conn.idle.Load() {
		if c.large {
			return c.readOrHandBack(p)
		}
		c.recent = c.recent[:0]
	}
	return c.read(p)
}

// readOrHandBack spares a client that sends one large header after another two handovers for each.
func (c *session) readOrHandBack(p []byte) (int, error) {
	if c.lastWasLarge {
		_ = c.SetReadDeadline(time.Now().Add(largeGrace))
		if n, err := c.read(p); !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
	c.handingOver = true
	return 0, io.EOF
}

func (c *session) read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.large {
		c.remember(p[:n])
	}
	if c.inHeader {
		c.seen += headerCost(p[:n])
		c.chargeHeader(c.seen)
	}
	return n, err
}

func (c *session) remember(read []byte) {
	read = read[max(0, len(read)-smallBuffer):]
	if excess := len(c.recent) + len(read) - smallBuffer; excess > 0 {
		c.recent = c.recent[:copy(c.recent, c.recent[excess:])]
	}
	c.recent = append(c.recent, read...)
}

// AfterHeader returns what was read together with the request's header. It is nil
// if that is not known, as for a request that is pipelined or fills the buffer.
func (c *session) AfterHeader(header *fasthttp.RequestHeader) []byte {
	if len(c.recent) == smallBuffer {
		return nil
	}
	_, lines, _ := bytes.Cut(c.recent, []byte("\n"))
	if after, ok := bytes.CutPrefix(lines, header.RawHeaders()); ok {
		return after
	}
	return nil
}

// endHeader also charges a pipelined header, which was read with the request before it.
func (c *session) endHeader(header *fasthttp.RequestHeader) {
	lines, uri := header.RawHeaders(), header.RequestURI()
	c.inHeader, c.lastWasLarge = false, len(lines)+len(uri) > smallBuffer
	c.chargeHeader(headerCost(lines) + 2*headerCost(uri))
}

func (c *session) chargeHeader(cost int) {
	if cost > c.charged && !c.overloaded {
		c.overloaded = !c.conn.listener.grow(c.conn, cost-c.charged)
		c.charged = cost
	}
}

func (c *session) hasCostlyHeader() bool { return c.large || c.charged > ordinaryHeaderCost }

func (c *session) Write(p []byte) (int, error) {
	if c.handingOver {
		return len(p), nil
	}
	return c.Conn.Write(p)
}

func (c *session) Close() error {
	if c.handingOver {
		return nil
	}
	return c.Conn.Close()
}

// NetConn returns what is beneath, as tls.Conn does.
func (c *session) NetConn() net.Conn { return c.Conn }

// Claim is how handlers charge their memory, through budget.Of.
func (c *session) Claim() *budget.Claim { return c.conn.claim }
