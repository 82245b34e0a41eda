package socket

import "golang.org/x/sys/unix"

// SendIfIdle writes a request, unless the other side has closed or has sent something that
// is unread. It returns how many bytes were taken. After none the connection is of no use.
func SendIfIdle(conn Conn, request []byte) (sent int) {
	if !conn.Readable() {
		sent, _ = conn.Write(request)
	}
	return sent
}

// Prompt is SendIfIdle for a caller that reads next. It may wait, within the read deadline, for the reply to begin.
//
// Go waits for a socket only after a read has found nothing. Made before the request is
// sent, that read also shows that the connection is idle, which saves a system call.
func Prompt(conn Conn, request []byte) (sent int) {
	c, ok := conn.(*tcpConn)
	if !ok {
		return SendIfIdle(conn, request)
	}
	p := &c.prompt
	p.request, p.sent, p.idle = request, 0, false
	_ = c.in.repeat(p.step) // the next read fails in the same way
	p.request = nil
	if p.idle && p.sent < len(request) {
		rest, _ := c.Write(request[p.sent:])
		return p.sent + rest
	}
	return p.sent
}

// prompt is the state of a connection's Prompt.
type prompt struct {
	step    func(fd uintptr) bool
	request []byte
	sent    int
	idle    bool
	stray   [1]byte
}

func (p *prompt) sendIfSilent(fd uintptr) (finished bool) {
	if p.idle {
		return true // the wait is over
	}
	if _, errno := receive(fd, p.stray[:]); errno != unix.EAGAIN {
		return true
	}
	p.idle = true
	if n, errno := send(fd, p.request); errno == 0 {
		p.sent = n
	}
	return p.sent < len(p.request)
}
