package memory

import (
	"bytes"
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"
)

// Conn is one end of a connection that behaves as TCP does, with a buffer that
// never fills and no delay. Unlike a socket, it lets a synctest bubble's clock move.
type Conn struct {
	addr netip.AddrPort
	peer *Conn
	// changed wakes this end's readers. Both ends share its lock, which guards the rest.
	changed *sync.Cond

	unread                      bytes.Buffer
	readDeadline, writeDeadline time.Time
	timer                       *time.Timer
	unacknowledged              int
	// sentEnd says that this end writes no more, and deaf that it takes no more.
	sentEnd, deaf, closed, reset bool
}

// Pipe returns both ends of a new connection.
func Pipe(from, to netip.AddrPort) (near, far *Conn) {
	mu := new(sync.Mutex)
	near, far = &Conn{addr: from, changed: sync.NewCond(mu)}, &Conn{addr: to, changed: sync.NewCond(mu)}
	near.peer, far.peer = far, near
	return near, far
}

func due(deadline time.Time) bool { return !deadline.IsZero() && !time.Now().Before(deadline) }

func (c *Conn) Read(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	for {
		switch {
		case c.closed:
			return 0, net.ErrClosed
		case due(c.readDeadline):
			return 0, os.ErrDeadlineExceeded
		case c.unread.Len() > 0:
			return c.unread.Read(p)
		case c.reset:
			return 0, syscall.ECONNRESET
		case c.peer.sentEnd || c.deaf:
			return 0, io.EOF
		case c.readDeadline.IsZero():
		case c.timer == nil:
			c.timer = time.AfterFunc(time.Until(c.readDeadline), func() { _ = c.update(func() {}) })
		default:
			c.timer.Reset(time.Until(c.readDeadline))
		}
		c.changed.Wait()
	}
}

func (c *Conn) Write(p []byte) (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	switch {
	case c.closed:
		return 0, net.ErrClosed
	case due(c.writeDeadline):
		return 0, os.ErrDeadlineExceeded
	case c.reset || c.sentEnd || c.unacknowledged > 0:
		return 0, syscall.EPIPE
	case c.peer.deaf:
		// Only the answer to this write tells TCP that the other side has gone.
		c.unacknowledged = len(p)
		return len(p), nil
	}
	c.peer.changed.Broadcast()
	return c.peer.unread.Write(p)
}

// update changes an open connection, and has the readers at both ends look again.
func (c *Conn) update(change func()) error {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	if c.closed {
		return net.ErrClosed
	}
	change()
	c.changed.Broadcast()
	if c.sentEnd {
		c.peer.changed.Broadcast()
	}
	return nil
}

func (c *Conn) close(reset bool) {
	c.closed, c.sentEnd, c.deaf, c.peer.reset = true, true, true, reset
	if c.timer != nil {
		c.timer.Stop()
	}
}

// Close resets the connection if it leaves data unread.
func (c *Conn) Close() error { return c.update(func() { c.close(c.unread.Len() > 0) }) }

// Reset closes the connection so that the other side sees an error.
func (c *Conn) Reset() error { return c.update(func() { c.close(true) }) }

// CloseWrite gives the other side an end of file.
func (c *Conn) CloseWrite() error { return c.update(func() { c.sentEnd = true }) }

// hangUp looks like Close to the other side, but leaves what has arrived to be read.
func (c *Conn) hangUp() { _ = c.update(func() { c.sentEnd, c.deaf = true, true }) }

// Readable reports whether a read would return at once.
func (c *Conn) Readable() bool {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	return c.unread.Len() > 0 || c.closed || c.peer.sentEnd
}

// HungUp reports whether either side has closed.
func (c *Conn) HungUp() bool {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	return c.closed || c.peer.sentEnd
}

// Unacknowledged returns how many bytes were written after the other side had closed.
func (c *Conn) Unacknowledged() (int, error) {
	c.changed.L.Lock()
	defer c.changed.L.Unlock()
	return c.unacknowledged, nil
}

// SetDeadline implements net.Conn.
func (c *Conn) SetDeadline(t time.Time) error {
	return c.update(func() { c.readDeadline, c.writeDeadline = t, t })
}

// SetReadDeadline implements net.Conn.
func (c *Conn) SetReadDeadline(t time.Time) error { return c.update(func() { c.readDeadline = t }) }

// SetWriteDeadline implements net.Conn.
func (c *Conn) SetWriteDeadline(t time.Time) error { return c.update(func() { c.writeDeadline = t }) }

// LocalAddr implements net.Conn.
func (c *Conn) LocalAddr() net.Addr { return net.TCPAddrFromAddrPort(c.addr) }

// RemoteAddr implements net.Conn.
func (c *Conn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer.addr) }
