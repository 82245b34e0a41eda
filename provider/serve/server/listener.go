package server

import (
	"errors"
	"io"
	"maps"
	"net"
	"net/netip"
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

// connections are those that the listeners have accepted, until they are closed.
type connections struct {
	logger hclog.Logger
	budget *budget.Budget
	// waiting is charged for connections that no handler is working on.
	waiting, management budget.Account

	mu      sync.Mutex
	conns   connSet
	callers callers
}

type connSet map[*conn]struct{}

func newConnections(memory int64, logger hclog.Logger) *connections {
	return &connections{
		logger: logger, budget: budget.New(memory), conns: connSet{}, callers: newCallers(memory),
		waiting: budget.Account{Kind: budget.Waiting}, management: budget.Account{Kind: budget.Management},
	}
}

// listener is one open port.
type listener struct {
	socket.Listener
	*connections
	port      Port
	accepting sync.Mutex // held while Serve runs
}

// accept outlasts errors such as a lack of file descriptors. It returns nil once the port is closed.
func (l *listener) accept() *conn {
	cost := connCost
	if l.port.TLS != nil {
		cost += tlsCost
	}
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
		if !l.admitCaller(c) {
			_ = c.Reset()
			continue
		}
		l.admit(c)
		c.since.Store(time.Now().UnixNano())
		l.mu.Lock()
		l.conns[c] = struct{}{}
		l.mu.Unlock()
		return c
	}
}

func (l *connections) open() []*conn {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.Collect(maps.Keys(l.conns))
}

type conn struct {
	socket.Conn
	listener *listener
	caller   netip.Prefix // set if it counts toward an address's share
	cost     int          // with no request, or an ordinary one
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
	c.listener.callers.remove(c)
	c.listener.mu.Unlock()
	return c.Conn.Close()
}
