//go:build !linux

package socket

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLHUP

// Unacknowledged needs Linux.
func Unacknowledged(syscall.Conn) (int, error) { return 0, errors.ErrUnsupported }

// IgnoreNewConnections needs Linux.
func IgnoreNewConnections(syscall.Conn) error { return errors.ErrUnsupported }
