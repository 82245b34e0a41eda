// Package socket asks the kernel about a socket without reading from it.
package socket

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// TCP returns the connection beneath TLS and other wrappers, or nil if it is not TCP.
func TCP(conn net.Conn) *net.TCPConn {
	for {
		wrapper, ok := conn.(interface{ NetConn() net.Conn })
		if !ok {
			tcp, _ := conn.(*net.TCPConn)
			return tcp
		}
		conn = wrapper.NetConn()
	}
}

// Readable reports whether a read or an accept would return at once.
func Readable(socket syscall.Conn) bool { return poll(socket, unix.POLLIN) }

// HungUp reports whether either side has closed, even if unread data comes first.
func HungUp(socket syscall.Conn) bool { return poll(socket, pollHangUp) }

// poll also reports true for a socket that is closed or broken.
func poll(socket syscall.Conn, events int16) bool {
	raw, err := socket.SyscallConn()
	if err != nil {
		return true
	}
	var ready int
	err = raw.Control(func(fd uintptr) {
		watched := []unix.PollFd{{Fd: int32(fd), Events: events}}
		for {
			var err error
			if ready, err = unix.Poll(watched, 0); !errors.Is(err, unix.EINTR) {
				return
			}
		}
	})
	return err != nil || ready > 0
}
