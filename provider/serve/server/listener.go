package server

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sys/unix"
)

const (
	acceptPause = 100 * time.Millisecond
	// A connection that is being closed is read for lingerLimit, or until it is quiet for lingerQuiet.
	lingerLimit = 5 * time.Second
	lingerQuiet = 250 * time.Millisecond
)

// listener knows the connections that it has accepted until they are closed.
type listener struct {
	*net.TCPListener
	logger    hclog.Logger
	accepting sync.Mutex // held while Serve runs

	mu    sync.Mutex
	conns map[*conn]struct{}
}

func listen(config Config) (*listener, error) {
	options := net.ListenConfig{
		KeepAliveConfig: net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3},
	}
	// A multipath listener takes no socket filter, which Shutdown uses.
	options.SetMultipathTCP(false)
	if config.ReusePort {
		options.Control = reusePort
	}
	l, err := options.Listen(context.Background(), "tcp", ":"+strconv.Itoa(config.Port))
	if err != nil {
		return nil, err
	}
	return &listener{TCPListener: l.(*net.TCPListener), logger: config.Logger, conns: map[*conn]struct{}{}}, nil
}

func reusePort(_, _ string, raw syscall.RawConn) error {
	var failure error
	err := raw.Control(func(fd uintptr) { failure = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	return errors.Join(err, failure)
}

// Accept outlasts errors such as a lack of file descriptors, on which fasthttp would stop serving.
func (l *listener) Accept() (net.Conn, error) {
	for {
		tcp, err := l.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return nil, err
		}
		if err != nil {
			l.logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		c := &conn{TCPConn: tcp, listener: l}
		l.mu.Lock()
		l.conns[c] = struct{}{}
		l.mu.Unlock()
		return c, nil
	}
}

func (l *listener) open() []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.conns))
}

type conn struct {
	*net.TCPConn
	listener    *listener
	used        atomic.Bool // a request has begun on it
	idle        atomic.Bool // it waits for a request
	dispensable atomic.Bool // it streams logs, which may never end
}

func accepted(c net.Conn) *conn {
	if secure, ok := c.(*tls.Conn); ok {
		c = secure.NetConn()
	}
	return c.(*conn)
}

// NetConn returns the socket, as tls.Conn does.
func (c *conn) NetConn() net.Conn { return c.TCPConn }

// Close first reads what the client is still sending. Closing over unread data
// would reset the connection, and the client could lose an early answer.
func (c *conn) Close() error {
	if c.used.Load() && c.CloseWrite() == nil {
		for end := time.Now().Add(lingerLimit); time.Now().Before(end); {
			_ = c.SetReadDeadline(time.Now().Add(lingerQuiet))
			if n, _ := io.Copy(io.Discard, c.TCPConn); n == 0 {
				break
			}
		}
	}
	return c.cut()
}

func (c *conn) cut() error {
	c.listener.mu.Lock()
	delete(c.listener.conns, c)
	c.listener.mu.Unlock()
	return c.TCPConn.Close()
}
