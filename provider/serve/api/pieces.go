package api

import (
	"bufio"
	"sync"
	"time"
)

const (
	// The first piece fits the gateway's buffer with the headers, so none of it leaves before the last step of its copy.
	firstPiece, largestPiece = 2000, 1 << 20
	piecePause               = 50 * time.Millisecond
)

// pieces passes a stream on in pieces that may double in size, with a pause between any two.
//
// The gateway crashes if its caller hangs up while it is copying logs. A caller
// such as `head` hangs up just after the piece that it wanted, and so in a pause.
type pieces struct {
	mu     sync.Mutex
	out    *bufio.Writer
	piece  []byte
	size   int
	sentAt time.Time
	// flush is set while a piece that is not full waits for more lines.
	flush *time.Timer
	err   error
}

func newPieces(out *bufio.Writer) *pieces { return &pieces{out: out, size: firstPiece} }

func (p *pieces) Write(line []byte) (int, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.piece)+len(line) > p.size {
		p.send()
		p.size = min(2*p.size, largestPiece)
	}
	p.piece = append(p.piece, line...)
	return len(line), p.err
}

// Flush has the piece sent soon. Its error is that of an earlier one.
func (p *pieces) Flush() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.flush == nil && len(p.piece) > 0 {
		p.flush = time.AfterFunc(piecePause, p.finish)
	}
	return p.err
}

// finish sends what there is. After the last Write, it leaves nothing that would touch out.
func (p *pieces) finish() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.send()
}

func (p *pieces) send() {
	if p.flush != nil {
		p.flush.Stop()
		p.flush = nil
	}
	if len(p.piece) > 0 && p.err == nil {
		time.Sleep(piecePause - time.Since(p.sentAt))
		if _, p.err = p.out.Write(p.piece); p.err == nil {
			p.err = p.out.Flush()
		}
	}
	p.piece, p.sentAt = p.piece[:0], time.Now()
}
