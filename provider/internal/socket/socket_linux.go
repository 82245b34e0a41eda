package socket

import (
	"errors"
	"syscall"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLRDHUP

// Unacknowledged returns how many of the bytes written the peer has not confirmed.
func Unacknowledged(socket syscall.Conn) (count int, err error) {
	err = control(socket, func(fd int) (err error) {
		count, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err
	})
	return count, err
}

// IgnoreNewConnections makes a listener drop the first packet of each new
// connection, which its client then sends again. Handshakes under way complete.
func IgnoreNewConnections(listener syscall.Conn) error {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	return control(listener, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program)
	})
}

func control(socket syscall.Conn, do func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	var failure error
	err = raw.Control(func(fd uintptr) { failure = do(int(fd)) })
	return errors.Join(err, failure)
}
