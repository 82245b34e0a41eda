//go:build !linux

package socket

import (
	"errors"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLHUP

func (tcpConn) Unacknowledged() (int, error) { return 0, errors.ErrUnsupported }

func (tcpListener) IgnoreNewConnections() error { return errors.ErrUnsupported }
