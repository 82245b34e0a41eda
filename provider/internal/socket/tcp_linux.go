package socket

import (
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

const pollHangUp = unix.POLLRDHUP

// receive, send and isReady never block, so the scheduler is not told of them. Told, it wakes its
// monitor thread for each, and moves the goroutines to another thread whenever the kernel runs the
// process that a write has woken.
func receive(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_RECVFROM, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_DONTWAIT, 0, 0)
	return int(n), errno
}

func send(fd uintptr, p []byte) (int, syscall.Errno) {
	n, _, errno := syscall.RawSyscall6(unix.SYS_SENDTO, fd, uintptr(unsafe.Pointer(&p[0])), uintptr(len(p)), unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL, 0, 0)
	return int(n), errno
}

func isReady(fd uintptr, events int16) bool {
	watched, noWait := unix.PollFd{Fd: int32(fd), Events: events}, unix.Timespec{}
	for {
		ready, _, errno := syscall.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&watched)), 1, uintptr(unsafe.Pointer(&noWait)), 0, 0, 0)
		if errno != unix.EINTR {
			return ready == 1
		}
	}
}

func (c *tcpConn) Unacknowledged() (count int, err error) {
	err = controlRaw(c.raw, func(fd int) (err error) {
		count, err = unix.IoctlGetInt(fd, unix.SIOCOUTQ)
		return err
	})
	return count, err
}

func (l tcpListener) IgnoreNewConnections() error {
	const flagsOffset, syn, ack = 13, 0x02, 0x10
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: flagsOffset},
		{Code: unix.BPF_ALU | unix.BPF_AND | unix.BPF_K, K: syn | ack},
		{Code: unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K, K: syn, Jf: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: 0},
		{Code: unix.BPF_RET | unix.BPF_K, K: ^uint32(0)},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	return control(l, func(fd int) error {
		return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_FILTER, &program)
	})
}

func control(socket syscall.Conn, do func(fd int) error) error {
	raw, err := socket.SyscallConn()
	if err != nil {
		return err
	}
	return controlRaw(raw, do)
}
