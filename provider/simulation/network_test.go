package simulation

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"sync"
	"syscall"

	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
)

// network joins the hosts to each other and to the replicas.
type network struct {
	cluster *memory.Cluster

	// mu guards the hosts and their listeners too.
	mu        sync.Mutex
	listeners map[netip.AddrPort]*listener
}

// host is one process's place on the network.
type host struct {
	*network
	addr  netip.Addr
	conns []*memory.Conn
	dead  bool
}

var _ socket.Network = (*host)(nil)

func (h *host) Dial(ctx context.Context, addr netip.AddrPort) (socket.Conn, error) {
	var (
		conn *memory.Conn
		err  error
	)
	if addr.Addr().IsLoopback() {
		conn, err = h.cluster.DialReplica(ctx, addr)
	} else {
		conn, err = h.dialHost(addr)
	}
	if err != nil {
		return nil, err
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.dead {
		_ = conn.Reset()
		return nil, syscall.ENETDOWN
	}
	h.conns = append(h.conns, conn)
	return conn, nil
}

func (h *host) dialHost(addr netip.AddrPort) (*memory.Conn, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := h.listeners[addr]
	if l == nil {
		return nil, syscall.ECONNREFUSED
	}
	near, far := memory.Pipe(netip.AddrPortFrom(h.addr, 0), addr)
	l.waiting, l.host.conns = append(l.waiting, far), append(l.host.conns, far)
	l.changed.Broadcast()
	return near, nil
}

func (h *host) Listen(port int, _ bool) (socket.Listener, error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	l := &listener{host: h, addr: netip.AddrPortFrom(h.addr, uint16(port)), changed: sync.NewCond(&h.mu)}
	if h.dead || h.listeners[l.addr] != nil {
		return nil, syscall.EADDRINUSE
	}
	h.listeners[l.addr] = l
	return l, nil
}

// kill does what the kernel does for a process that has died.
func (h *host) kill() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.dead = true
	for _, l := range h.listeners {
		if l.host == h {
			l.close()
		}
	}
	for _, conn := range h.conns {
		_ = conn.Reset()
	}
}

type listener struct {
	host    *host
	addr    netip.AddrPort
	changed *sync.Cond
	waiting []*memory.Conn
	closed  bool
}

func (l *listener) Accept() (net.Conn, error) {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	for len(l.waiting) == 0 {
		if l.closed {
			return nil, net.ErrClosed
		}
		l.changed.Wait()
	}
	conn := l.waiting[0]
	l.waiting = slices.Delete(l.waiting, 0, 1)
	return conn, nil
}

func (l *listener) Close() error {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	if l.host.listeners[l.addr] == l {
		delete(l.host.listeners, l.addr)
	}
	for _, conn := range l.waiting {
		_ = conn.Reset()
	}
	l.closed, l.waiting = true, nil
	l.changed.Broadcast()
}

func (l *listener) Readable() bool {
	l.host.mu.Lock()
	defer l.host.mu.Unlock()
	return len(l.waiting) > 0
}

func (l *listener) Addr() net.Addr { return net.TCPAddrFromAddrPort(l.addr) }

// IgnoreNewConnections has nothing to do, since a handshake here takes no time.
func (l *listener) IgnoreNewConnections() error { return nil }
