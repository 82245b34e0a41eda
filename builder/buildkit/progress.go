package buildkit

import (
	"bytes"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/moby/buildkit/client"
	"github.com/opencontainers/go-digest"
)

// MaxLine keeps a line, once escaped as JSON, below the 64 KiB at which clients stop reading.
const MaxLine = 8 << 10

// A failure repeats this much of its step's output.
const (
	tailLines = 20
	tailWidth = 300
)

// progress turns BuildKit's status into lines. BuildKit's own printer can
// break a line anywhere, and a secret in two pieces could not be hidden.
type progress struct {
	secrets hider
	log     func(string)
	steps   []*step
	byID    map[digest.Digest]*step
	failed  *step
}

type step struct {
	number         int
	started, ended bool
	// unhidden may end in the start of a secret; unprinted is the start of a line.
	unhidden, unprinted []byte
	tail                []string
}

func newProgress(secrets map[string][]byte, log func(string)) *progress {
	return &progress{secrets: newHider(secrets), log: log, byID: map[digest.Digest]*step{}}
}

func (p *progress) step(id digest.Digest) *step {
	if p.byID[id] == nil {
		p.byID[id] = &step{number: len(p.steps) + 1}
		p.steps = append(p.steps, p.byID[id])
	}
	return p.byID[id]
}

func (p *progress) take(status *client.SolveStatus) {
	for _, vertex := range status.Vertexes {
		if vertex.Started == nil {
			continue
		}
		s := p.step(vertex.Digest)
		if !s.started {
			p.say(s, vertex.Name)
		}
		s.started = true
	}
	for _, output := range status.Logs {
		s := p.step(output.Vertex)
		var hidden []byte
		hidden, s.unhidden = p.secrets.hideSoFar(append(s.unhidden, output.Data...))
		p.print(s, hidden)
	}
	for _, warning := range status.Warnings {
		p.say(p.step(warning.Vertex), "WARNING: "+string(warning.Short))
	}
	for _, vertex := range status.Vertexes {
		if vertex.Started != nil && vertex.Completed != nil {
			p.end(p.step(vertex.Digest), vertex)
		}
	}
}

func (p *progress) end(s *step, vertex *client.Vertex) {
	p.flushStep(s)
	switch {
	case strings.HasSuffix(vertex.Error, "context canceled"): // because another step failed
	case vertex.Error != "":
		p.failed = s
		p.say(s, "ERROR: "+vertex.Error)
	case s.ended: // BuildKit reports some steps several times
	case vertex.Cached:
		p.say(s, "CACHED")
	default:
		p.say(s, fmt.Sprintf("DONE %.1fs", vertex.Completed.Sub(*vertex.Started).Seconds()))
	}
	s.ended = true
}

func (p *progress) say(s *step, text string) {
	p.log(fmt.Sprintf("#%d %.*s", s.number, MaxLine/(utf8.UTFMax+1), p.secrets.hide(text)))
}

// print logs the whole lines of a step's output, and keeps the rest.
func (p *progress) print(s *step, output []byte) {
	const width = MaxLine - 16 // room for the step's number
	s.unprinted = append(s.unprinted, output...)
	for {
		line, rest, whole := bytes.Cut(s.unprinted, []byte("\n"))
		if len(line) > width {
			cut := width
			for cut > width-utf8.UTFMax && !utf8.RuneStart(line[cut]) {
				cut--
			}
			line, rest = line[:cut], s.unprinted[cut:]
		} else if !whole {
			return
		}
		text := strings.TrimSuffix(string(line), "\r")
		p.log(fmt.Sprintf("#%d %s", s.number, text))
		s.tail = append(s.tail[max(0, len(s.tail)+1-tailLines):], fmt.Sprintf("%.*s", tailWidth, text))
		s.unprinted = rest
	}
}

// flush logs output that no newline has ended.
func (p *progress) flush() {
	for _, s := range p.steps {
		p.flushStep(s)
	}
}

func (p *progress) flushStep(s *step) {
	p.print(s, []byte(p.secrets.hide(string(s.unhidden))))
	s.unhidden = nil
	if len(s.unprinted) > 0 {
		p.print(s, []byte("\n"))
	}
}

// explain adds the failed step's last output to an error, which is all that a quiet client shows.
func (p *progress) explain(failure string) string {
	failure = p.secrets.hide(failure)
	if len(failure) > 2*tailWidth { // a long command, then its exit code
		failure = failure[:tailWidth] + " ... " + failure[len(failure)-tailWidth:]
	}
	if p.failed == nil {
		return failure
	}
	return strings.Join(append([]string{failure}, p.failed.tail...), "\n  ")
}
