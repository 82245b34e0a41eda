package probe

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"os"
	"syscall"
	"time"
)

// Dial opens a TCP connection.
type Dial func(ctx context.Context, addr netip.AddrPort) (net.Conn, error)

var (
	errNotListening = errors.New("not listening")
	errUnreachable  = errors.New("unreachable from the provider")
	errNoAnswer     = errors.New("no answer")
)

const maxReplyBytes = 64 << 10

// checker sends GETs to one address over one kept-alive connection.
type checker struct {
	dial    Dial
	addr    netip.AddrPort
	conn    net.Conn
	reader  *bufio.Reader
	unwatch func() bool
}

// get returns nil if the replica answers path as a healthy one does.
func (c *checker) get(ctx context.Context, path string, dialTimeout, timeout time.Duration) error {
	reused := c.conn != nil
	if !reused {
		conn, err := connect(ctx, c.dial, c.addr, dialTimeout)
		if err != nil {
			return fmt.Errorf("the function is %w", err)
		}
		c.conn, c.reader = conn, bufio.NewReaderSize(conn, 1024)
		c.unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	status, err := c.exchange(path, timeout)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return fmt.Errorf("GET %s got %w in %s", path, errNoAnswer, timeout)
	case err != nil && reused:
		return c.get(ctx, path, dialTimeout, timeout)
	case err != nil:
		// Docker's port proxy accepts a connection, then drops it if nothing is behind.
		return fmt.Errorf("the function is %w", errNotListening)
	case status >= http.StatusBadRequest && status != http.StatusTooManyRequests:
		// The watchdog answers 429 at max_inflight, which is load and not ill health.
		return fmt.Errorf("GET %s answers %d", path, status)
	}
	return nil
}

func (c *checker) exchange(path string, timeout time.Duration) (int, error) {
	reusable := false
	defer func() {
		if !reusable {
			c.close()
		}
	}()
	request, err := http.NewRequest(http.MethodGet, "http://"+c.addr.String()+path, nil)
	if err != nil {
		return 0, err
	}
	request.Header.Set("User-Agent", "faas-caravan-probe")
	if err := errors.Join(c.conn.SetDeadline(time.Now().Add(timeout)), request.Write(c.conn)); err != nil {
		return 0, err
	}
	c.reader.Reset(io.LimitReader(c.conn, maxReplyBytes))
	reply, err := http.ReadResponse(c.reader, request)
	if err != nil {
		return 0, err
	}
	defer reply.Body.Close()
	_, err = io.Copy(io.Discard, reply.Body)
	reusable = err == nil && !reply.Close
	return reply.StatusCode, nil
}

func (c *checker) close() {
	if c.conn != nil {
		c.unwatch()
		_ = c.conn.Close()
		c.conn = nil
	}
}

func connect(ctx context.Context, dial Dial, addr netip.AddrPort, timeout time.Duration) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	conn, err := dial(ctx, addr)
	switch {
	case err == nil:
		return conn, nil
	case errors.Is(err, syscall.ECONNREFUSED):
		return nil, errNotListening
	}
	return nil, errUnreachable
}

// listens reports whether a server is behind addr. It sends nothing, so the server sees no request.
func listens(ctx context.Context, dial Dial, addr netip.AddrPort, timeout time.Duration) bool {
	conn, err := connect(ctx, dial, addr, timeout)
	if err != nil {
		return false
	}
	defer conn.Close()
	// Give Docker's port proxy the time to drop a connection that leads nowhere.
	const dropTime = 5 * time.Millisecond
	_ = conn.SetReadDeadline(time.Now().Add(dropTime))
	_, err = conn.Read(make([]byte, 1))
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded)
}
