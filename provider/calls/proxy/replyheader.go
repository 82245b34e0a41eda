package proxy

import (
	"bufio"
	"bytes"
)

var lf, crlf = []byte("\n"), []byte("\r\n")

// parseReplyHeader reads one header. Its lines may end in a bare LF, as shell
// scripts write them, though fasthttp waits for a CRLF.
func (c *call) parseReplyHeader() error {
	header, bareLF, err := peekHeader(c.replies)
	if err != nil {
		return err
	}
	if more := len(header) - c.replyHeaderSize; more > smallBufferSize {
		// It is copied twice on its way to the caller.
		c.claim.Add(2 * more)
		c.replyHeaderSize = len(header)
	}
	if !bareLF {
		return c.reply.Header.Read(c.replies)
	}
	mended := bytes.ReplaceAll(bytes.ReplaceAll(header, crlf, lf), lf, crlf)
	_, _ = c.replies.Discard(len(header))
	return c.reply.Header.Read(bufio.NewReaderSize(bytes.NewReader(mended), len(mended)))
}

// peekHeader waits for the empty line that ends a header, and returns all up to there.
func peekHeader(from *bufio.Reader) (header []byte, bareLF bool, err error) {
	begun, end := false, 0
	for {
		buffered, _ := from.Peek(from.Buffered())
		for line := range bytes.Lines(buffered[end:]) {
			if line[len(line)-1] != '\n' {
				break
			}
			end += len(line)
			bareLF = bareLF || !bytes.HasSuffix(line, crlf)
			switch empty := len(line) == 1 || line[0] == '\r' && len(line) == 2; {
			case empty && begun:
				return buffered[:end], bareLF, nil
			case empty, begun:
			case bytes.HasPrefix(line, []byte("HTTP/")):
				begun = true
			default:
				return nil, false, errBadReply
			}
		}
		if _, err := from.Peek(len(buffered) + 1); err != nil {
			return nil, false, err
		}
	}
}
