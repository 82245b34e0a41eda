package remote

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/faas-caravan/faas-caravan/cmd/faas-caravan/layout"
)

// screen shows a frame that changes. On a terminal each frame replaces the
// last. Elsewhere each one that differs is added as plain lines.
type screen struct {
	out, errOut io.Writer
	// size is nil unless out is a terminal.
	size func() (width, height int, err error)

	frame, warning string
	// gist is the part of the frame that a log must follow, and loggedAt when it last got a frame.
	gist     string
	loggedAt time.Time
	// drawn is how many of the terminal's lines the next frame replaces.
	drawn int
}

func newScreen() *screen {
	s := &screen{out: os.Stdout, errOut: os.Stderr}
	if fd := int(os.Stdout.Fd()); term.IsTerminal(fd) && os.Getenv("TERM") != "dumb" {
		s.size = func() (int, int, error) { return term.GetSize(fd) }
	}
	return s
}

// show takes whole lines, which must already be printable.
func (s *screen) show(frame string) { s.showLive(frame, frame) }

// showLive is for a frame with figures that keep changing. A log gets those only now and then, or when the gist changes.
func (s *screen) showLive(frame, gist string) {
	const logInterval = 5 * time.Second
	due := gist != s.gist || frame != s.frame && time.Since(s.loggedAt) >= logInterval
	s.frame, s.gist, s.warning = frame, gist, ""
	if s.size != nil {
		s.draw(frame)
	} else if due {
		s.loggedAt = time.Now()
		fmt.Fprint(s.out, frame)
	}
}

// warn shows a line with the frame, until the next frame.
func (s *screen) warn(warning string) {
	changed := warning != s.warning
	s.warning = warning
	if s.size != nil {
		s.draw(warning + "\n" + s.frame)
	} else if changed {
		fmt.Fprintln(s.errOut, warning)
	}
}

// finish replaces the frame with text that stays, however long it is.
func (s *screen) finish(text string) {
	if s.size != nil {
		width, _ := s.measure()
		text = layout.Wrap(text, width)
	}
	s.finishVerbatim(text)
}

// finishVerbatim is for text that a new line break would change, such as JSON.
func (s *screen) finishVerbatim(text string) {
	if s.drawn > 0 {
		s.draw("")
	}
	fmt.Fprint(s.out, text)
}

func finishJSON[T any](s *screen, value T) error {
	text, err := printableJSON(value, true)
	s.finishVerbatim(text)
	return err
}

func (s *screen) measure() (width, height int) {
	width, height, err := s.size()
	if err != nil || width < 10 || height < 3 {
		return 80, 24
	}
	return width, height
}

// draw fits the frame to the terminal itself, since a line that the terminal wrapped or scrolled could not be replaced.
func (s *screen) draw(frame string) {
	const wrapOff, wrapOn, clearLine, clearBelow = "\x1b[?7l", "\x1b[?7h", "\x1b[K", "\x1b[J"
	width, height := s.measure()
	lines := strings.Split(layout.Wrap(frame, width), "\n")
	lines = lines[:len(lines)-1]
	if fit := height - 2; len(lines) > fit+1 {
		lines = append(lines[:fit], fmt.Sprintf("(%d more lines)", len(lines)-fit))
	}

	var b strings.Builder
	if s.drawn > 0 {
		fmt.Fprintf(&b, "\r\x1b[%dA", s.drawn)
	}
	b.WriteString(wrapOff)
	for _, line := range lines {
		// Clearing after a full line would take its last character.
		b.WriteString(clearLine + line + "\n")
	}
	fmt.Fprint(s.out, b.String()+wrapOn+clearBelow)
	s.drawn = len(lines)
}
