//go:build !linux

package socket

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLHUP

func receive(fd uintptr, p []byte) (int, syscall.Errno) { return withErrno(unix.Read(int(fd), p)) }
func send(fd uintptr, p []byte) (int, syscall.Errno)    { return withErrno(unix.Write(int(fd), p)) }

func withErrno(n int, err error) (int, syscall.Errno) {
	errno, _ := errors.AsType[syscall.Errno](err)
	return n, errno
}

func isReady(fd uintptr, events int16) bool {
	for {
		if ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: events}}, 0); !errors.Is(err, unix.EINTR) {
			return ready == 1
		}
	}
}

func (*tcpConn) Unacknowledged() (int, error) { return 0, errors.ErrUnsupported }

func (tcpListener) IgnoreNewConnections() error { return errors.ErrUnsupported }
