package socket

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

var keepAlive = net.KeepAliveConfig{Enable: true, Idle: 15 * time.Second, Interval: 5 * time.Second, Count: 3}

// TCP is the machine's own network.
type TCP struct{}

// Dial implements Network.
func (TCP) Dial(ctx context.Context, addr netip.AddrPort) (Conn, error) {
	dialer := net.Dialer{KeepAliveConfig: keepAlive}
	conn, err := dialer.DialTCP(ctx, "tcp", netip.AddrPort{}, addr)
	if err != nil {
		return nil, err
	}
	return newTCPConn(conn), nil
}

// Listen implements Network.
func (TCP) Listen(port int, shared bool) (Listener, error) {
	options := net.ListenConfig{KeepAliveConfig: keepAlive}
	// A multipath listener takes no socket filter, which IgnoreNewConnections uses.
	options.SetMultipathTCP(false)
	if shared {
		options.Control = func(_, _ string, raw syscall.RawConn) error {
			return controlRaw(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
		}
	}
	l, err := options.Listen(context.Background(), "tcp", ":"+strconv.Itoa(port))
	if err != nil {
		return nil, err
	}
	return tcpListener{l.(*net.TCPListener)}, nil
}

type tcpListener struct{ *net.TCPListener }

func (l tcpListener) Readable() bool {
	raw, err := l.SyscallConn()
	return err != nil || poll(raw, unix.POLLIN)
}

func (l tcpListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	return newTCPConn(conn), nil
}

// poll also reports true for a socket that is closed or broken.
func poll(raw syscall.RawConn, events int16) (ready bool) {
	err := raw.Control(func(fd uintptr) { ready = isReady(fd, events) })
	return err != nil || ready
}

func controlRaw(raw syscall.RawConn, do func(fd int) error) error {
	var failure error
	err := raw.Control(func(fd uintptr) { failure = do(int(fd)) })
	return errors.Join(err, failure)
}
