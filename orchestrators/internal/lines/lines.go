// Package lines cuts a replica's output into log lines, in bounded memory, and puts a platform's messages on one.
package lines

import (
	"bytes"
	"unicode/utf8"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const limit = orchestrators.MaxLogLineBytes

// Splitter is a writer that emits each line without its "\n" or "\r\n". A
// longer line than MaxLogLineBytes comes in pieces, cut between characters.
type Splitter struct {
	emit    func(line string) error
	pending []byte
}

// NewSplitter returns a Splitter whose Write and Flush return emit's error as it is.
func NewSplitter(emit func(line string) error) *Splitter {
	return &Splitter{emit: emit}
}

func (s *Splitter) Write(p []byte) (int, error) {
	written := 0
	for written < len(p) {
		text, _, ended := bytes.Cut(p[written:min(len(p), written+limit)], []byte("\n"))
		s.pending = append(s.pending, text...)
		written += len(text)
		// A final "\r" may be the first half of a line ending.
		for len(bytes.TrimSuffix(s.pending, []byte("\r"))) > limit {
			if err := s.emitPiece(); err != nil {
				return written, err
			}
		}
		if ended {
			written++
			if err := s.emitLine(); err != nil {
				return written, err
			}
		}
	}
	return written, nil
}

// Flush emits the last line if it had no ending.
func (s *Splitter) Flush() error {
	if len(s.pending) == 0 {
		return nil
	}
	return s.emitLine()
}

func (s *Splitter) emitLine() error {
	line := string(bytes.TrimSuffix(s.pending, []byte("\r")))
	s.pending = s.pending[:0]
	return s.emit(line)
}

func (s *Splitter) emitPiece() error {
	cut := limit
	for cut > limit-utf8.UTFMax+1 && !utf8.RuneStart(s.pending[cut]) {
		cut--
	}
	piece := string(s.pending[:cut])
	s.pending = append(s.pending[:0], s.pending[cut:]...)
	return s.emit(piece)
}
