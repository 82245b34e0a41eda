package server

import (
	"errors"
	"io"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
)

const (
	acceptPause = 100 * time.Millisecond
	// A connection that is being closed is read for lingerLimit, or until it is quiet for lingerQuiet.
	lingerLimit = 5 * time.Second
	lingerQuiet = 250 * time.Millisecond
)

// listener knows the connections that it has accepted until they are closed.
type listener struct {
	socket.Listener
	logger    hclog.Logger
	accepting sync.Mutex // held while Serve runs

	budget *budget.Budget
	// waiting is charged for connections that no handler is working on.
	waiting, management budget.Account

	mu    sync.Mutex
	conns map[*conn]struct{}
}

func listen(config Config, memory *budget.Budget) (*listener, error) {
	l, err := config.Network.Listen(config.Port, config.ReusePort)
	if err != nil {
		return nil, err
	}
	return &listener{
		Listener: l, logger: config.Logger, conns: map[*conn]struct{}{},
		budget:  memory,
		waiting: budget.Account{Kind: budget.Waiting}, management: budget.Account{Kind: budget.Management},
	}, nil
}

// accept outlasts errors such as a lack of file descriptors. It returns nil once the port is closed.
func (l *listener) accept(cost int) *conn {
	for {
		next, err := l.Accept()
		if errors.Is(err, net.ErrClosed) {
			return nil
		}
		if err != nil {
			l.logger.Warn("cannot accept a connection", "error", err)
			time.Sleep(acceptPause)
			continue
		}
		c := &conn{Conn: next.(socket.Conn), listener: l, cost: cost, claim: l.budget.Claim(&l.waiting)}
		l.admit(c)
		c.since.Store(time.Now().UnixNano())
		l.mu.Lock()
		l.conns[c] = struct{}{}
		l.mu.Unlock()
		return c
	}
}

func (l *listener) open() []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.conns))
}

type conn struct {
	socket.Conn
	listener *listener
	cost     int // with no request, or an ordinary one
	claim    *budget.Claim
	since    atomic.Int64 // when it last made progress, in Unix nanoseconds
	used     atomic.Bool  // a request has begun on it
	idle     atomic.Bool  // it waits for a request
	endless  atomic.Bool  // it streams logs, which may never end
}

// wait charges the connection, and what else it still holds, as one that may be evicted. It returns the time.
func (c *conn) wait(holds int) time.Time {
	now := time.Now()
	c.since.Store(now.UnixNano())
	c.claim.Reset(&c.listener.waiting, c.cost+holds)
	return now
}

// NetConn returns the socket, as tls.Conn does.
func (c *conn) NetConn() net.Conn { return c.Conn }

// Close first reads what the client is still sending. Closing over unread data
// would reset the connection, and the client could lose an early answer.
func (c *conn) Close() error {
	c.wait(0)
	defer c.claim.Reset(&c.listener.waiting, 0)
	if c.used.Load() && c.CloseWrite() == nil {
		for end := time.Now().Add(lingerLimit); time.Now().Before(end); {
			_ = c.SetReadDeadline(time.Now().Add(lingerQuiet))
			if n, _ := io.Copy(io.Discard, c.Conn); n == 0 {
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
	return c.Conn.Close()
}
