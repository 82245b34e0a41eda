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

// answer is a reply, less its body.
type answer struct {
	status int
	header http.Header
	empty  bool
}

// checker sends requests to one address over one kept-alive connection.
type checker struct {
	dial    Dial
	addr    netip.AddrPort
	conn    net.Conn
	reader  *bufio.Reader
	unwatch func() bool
}

// get returns nil if the replica answers path as a healthy one does.
func (c *checker) get(ctx context.Context, path string, dialTimeout, timeout time.Duration) error {
	request, err := http.NewRequest(http.MethodGet, "http://"+c.addr.String()+path, nil)
	if err != nil {
		return err
	}
	request.Header.Set("User-Agent", "faas-caravan-probe")
	reply, err := c.send(ctx, request, dialTimeout, timeout)
	switch {
	case errors.Is(err, errNoAnswer):
		return fmt.Errorf("GET %s got %w in %s", path, err, timeout)
	case err != nil:
		return fmt.Errorf("the function is %w", err)
	case reply.status >= http.StatusBadRequest && reply.status != http.StatusTooManyRequests:
		// The watchdog answers 429 at max_inflight, which is load and not ill health.
		return fmt.Errorf("GET %s answers %d", path, reply.status)
	}
	return nil
}

// send fails with errNotListening, errUnreachable or errNoAnswer.
func (c *checker) send(ctx context.Context, request *http.Request, dialTimeout, timeout time.Duration) (answer, error) {
	reused := c.conn != nil
	if !reused {
		conn, err := connect(ctx, c.dial, c.addr, dialTimeout)
		if err != nil {
			return answer{}, err
		}
		c.conn, c.reader = conn, bufio.NewReaderSize(conn, 1024)
		c.unwatch = context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	reply, err := c.exchange(request, timeout)
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return answer{}, errNoAnswer
	case err != nil && reused:
		return c.send(ctx, request, dialTimeout, timeout)
	case err != nil:
		// Docker's port proxy accepts a connection, then drops it if nothing is behind.
		return answer{}, errNotListening
	}
	return reply, nil
}

func (c *checker) exchange(request *http.Request, timeout time.Duration) (answer, error) {
	reusable := false
	defer func() {
		if !reusable {
			c.close()
		}
	}()
	if err := errors.Join(c.conn.SetDeadline(time.Now().Add(timeout)), request.Write(c.conn)); err != nil {
		return answer{}, err
	}
	c.reader.Reset(io.LimitReader(c.conn, maxReplyBytes))
	reply, err := http.ReadResponse(c.reader, request)
	if err != nil {
		return answer{}, err
	}
	defer reply.Body.Close()
	size, err := io.Copy(io.Discard, reply.Body)
	reusable = err == nil && !reply.Close
	return answer{status: reply.StatusCode, header: reply.Header, empty: size == 0}, nil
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
