// Package socket is the provider's network: connections that can be asked
// about their state without being read. A simulation brings a Network of its own.
package socket

import (
	"context"
	"net"
	"net/netip"
)

// Network makes connections and takes them.
type Network interface {
	Dial(ctx context.Context, addr netip.AddrPort) (Conn, error)
	// Listen opens a port on all interfaces. A shared one may be open in another process too.
	Listen(port int, shared bool) (Listener, error)
}

// Conn is one connection.
type Conn interface {
	net.Conn
	CloseWrite() error
	// Reset closes the connection so that the other side sees an error, not an end.
	Reset() error
	// Readable reports whether a read would return at once.
	Readable() bool
	// HungUp reports whether either side has closed, even if unread data comes first.
	HungUp() bool
	// Unacknowledged returns how many of the bytes written the other side has not confirmed.
	Unacknowledged() (int, error)
}

// Listener accepts connections that are Conns.
type Listener interface {
	net.Listener
	// Readable reports whether an accept would return at once.
	Readable() bool
	// IgnoreNewConnections drops the first packet of each new connection, which
	// its client then sends again. Handshakes under way complete.
	IgnoreNewConnections() error
}

// Beneath returns the connection beneath TLS and other wrappers, or nil if it is no Conn.
func Beneath(conn net.Conn) Conn {
	for {
		wrapper, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			beneath, _ := conn.(Conn)
			return beneath
		}
		conn = wrapper.NetConn()
	}
}
