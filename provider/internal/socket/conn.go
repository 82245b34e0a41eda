package socket

import (
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// tcpConn is a TCP connection that does less for each read and write than net.TCPConn:
// see deadline, and receive in tcp_linux.go.
type tcpConn struct {
	tcp     *net.TCPConn
	raw     syscall.RawConn
	in, out direction
	prompt  prompt
}

// A direction is the reading or the writing half of a connection.
type direction struct {
	deadline deadline
	use      func(step func(fd uintptr) bool) error // a syscall.RawConn's Read or Write
	step     func(fd uintptr) bool

	// The state of a transfer is kept here, since a closure over it would be allocated each time.
	mu     sync.Mutex
	buffer []byte
	done   int
	err    error
}

// newTCPConn limits what the kernel queues for a slow reader: by default megabytes,
// which count against the cgroup. Data on its way is not limited, so neither is speed.
func newTCPConn(tcp *net.TCPConn) *tcpConn {
	const maxUnsent = 64 << 10
	raw, _ := tcp.SyscallConn() // fails only for a nil connection
	_ = controlRaw(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, maxUnsent) })
	c := &tcpConn{tcp: tcp, raw: raw}
	c.in.use, c.in.step, c.in.deadline.arm = raw.Read, c.in.readSome, tcp.SetReadDeadline
	c.out.use, c.out.step, c.out.deadline.arm = raw.Write, c.out.writeAll, tcp.SetWriteDeadline
	c.prompt.step = c.prompt.sendIfSilent
	return c
}

func (c *tcpConn) Read(p []byte) (int, error) {
	if len(p) == 0 {
		return 0, nil
	}
	return c.in.transfer(p)
}

func (c *tcpConn) Write(p []byte) (int, error) {
	return c.out.transfer(p)
}

func (d *direction) transfer(p []byte) (int, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.buffer, d.done, d.err = p, 0, nil
	err := d.repeat(d.step)
	if d.buffer = nil; err == nil {
		err = d.err
	}
	return d.done, err
}

// repeat calls step until it reports true or the deadline passes, and between calls waits for the socket.
func (d *direction) repeat(step func(fd uintptr) bool) error {
	for {
		if err := d.use(step); err == nil || !errors.Is(err, os.ErrDeadlineExceeded) || !d.deadline.postponed() {
			return err
		}
	}
}

func (d *direction) readSome(fd uintptr) (finished bool) {
	for {
		switch n, errno := receive(fd, d.buffer); {
		case errno == unix.EINTR:
			continue
		case errno == unix.EAGAIN:
			return false
		case errno != 0:
			d.err = os.NewSyscallError("read", errno)
		case n == 0:
			d.err = io.EOF
		default:
			d.done = n
		}
		return true
	}
}

func (d *direction) writeAll(fd uintptr) (finished bool) {
	for d.done < len(d.buffer) {
		switch n, errno := send(fd, d.buffer[d.done:]); errno {
		case 0:
			d.done += n
		case unix.EINTR:
		case unix.EAGAIN:
			return false
		default:
			d.err = os.NewSyscallError("write", errno)
			return true
		}
	}
	return true
}

func (c *tcpConn) SetReadDeadline(t time.Time) error  { return c.in.deadline.set(t) }
func (c *tcpConn) SetWriteDeadline(t time.Time) error { return c.out.deadline.set(t) }
func (c *tcpConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}

func (c *tcpConn) LocalAddr() net.Addr  { return c.tcp.LocalAddr() }
func (c *tcpConn) RemoteAddr() net.Addr { return c.tcp.RemoteAddr() }
func (c *tcpConn) Close() error         { return c.tcp.Close() }
func (c *tcpConn) CloseWrite() error    { return c.tcp.CloseWrite() }
func (c *tcpConn) Reset() error         { return errors.Join(c.tcp.SetLinger(0), c.Close()) }
func (c *tcpConn) Readable() bool       { return poll(c.raw, unix.POLLIN) }
func (c *tcpConn) HungUp() bool         { return poll(c.raw, pollHangUp) }
