package simulation

import (
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/valyala/fasthttp"
)

const (
	// replays is how often a history is played before it is taken to pass. The order of goroutines differs between plays.
	replays = 3
	// maxShrinkPlays bounds the time that a failure takes to report.
	maxShrinkPlays = 300
	// traceLines is how much of the end of a trace is shown without -v.
	traceLines = 60
)

func TestMain(m *testing.M) {
	// The first header starts fasthttp's clock, a goroutine that never ends and so must not be in a bubble.
	new(fasthttp.ResponseHeader).Header()
	os.Exit(m.Run())
}

type history struct {
	// seed drives the fake's own choices.
	seed           uint64
	providers      int
	uncertainStops bool
	steps          []step
}

func (h history) String() string {
	text := fmt.Sprintf("    providers: %d, uncertain stop order: %t\n", h.providers, h.uncertainStops)
	for _, s := range h.steps {
		text += "    " + s.text + "\n"
	}
	return text
}

// result has no violation if every invariant held.
type result struct {
	*violation
	trace []string
}

func (h history) play(t *testing.T) (r result) {
	defer func() {
		// This is how synctest reports goroutines that outlive the bubble.
		if cause := recover(); cause != nil && r.violation == nil {
			r.violation = &violation{nothingIsLeft, fmt.Sprint(cause)}
		}
	}()
	synctest.Test(t, func(*testing.T) {
		w := newWorld(h)
		w.run(h)
		w.shutDown()
		w.locked(func() { r = result{w.violation, w.trace} })
	})
	return r
}

func (w *world) run(h history) {
	for range h.providers {
		w.startProvider(netip.Addr{})
	}
	w.writeSecret(0, http.MethodPost)
	ending := []step{
		{"every fault ends", (*world).heal},
		{"the callers finish", func(w *world) { w.callers.Wait() }},
		{"the functions settle", (*world).checkSettles},
		{"each function is called", (*world).checkServes},
		{"all is deleted", (*world).checkNothingIsLeft},
	}
	for _, s := range slices.Concat(h.steps, ending) {
		if w.failed() {
			return
		}
		w.locked(func() {
			w.steps++
			w.note("%s", s.text)
		})
		s.do(w)
		w.checkEjections()
	}
}

func (w *world) heal() {
	setNodeDown(false).do(w)
	setDatabaseDown(false).do(w)
	for image := range images {
		setImageMissing(image, false).do(w)
	}
	for _, p := range w.providers {
		if !p.crashed {
			w.setFaults(p, wellConnected)
		}
	}
}

func (w *world) shutDown() {
	w.heal()
	for _, p := range w.servingProviders() {
		w.stopProvider(p)
	}
	w.callers.Wait()
	w.processes.Wait()
	// What a process's exit would end, such as fasthttp's idle workers, ends by itself.
	time.Sleep(time.Minute)
}

// shrink drops steps and providers for as long as the same invariant still breaks.
func (h history) shrink(t *testing.T, failure result) (history, result) {
	plays := 0
	try := func(shorter history) bool {
		for range replays {
			if plays++; plays > maxShrinkPlays {
				break
			}
			if r := shorter.play(t); r.violation != nil && r.broken == failure.broken {
				h, failure = shorter, r
				return true
			}
		}
		return false
	}
	for size := (len(h.steps) + 1) / 2; size > 0; size /= 2 {
		for end := len(h.steps); end > 0; end = min(end-size, len(h.steps)) {
			shorter := h
			shorter.steps = slices.Delete(slices.Clone(h.steps), max(0, end-size), end)
			try(shorter)
		}
	}
	for fewer := h; fewer.providers > 1; {
		if fewer.providers--; !try(fewer) {
			break
		}
	}
	return h, failure
}

func (r result) report(h history) string {
	trace := r.trace
	if !testing.Verbose() && len(trace) > traceLines {
		trace = trace[len(trace)-traceLines:]
	}
	return fmt.Sprintf("broken: %s\n%s\n\nhistory:\n%s\ntrace (whole with -v; workloads show healthy/count):\n%s", r.broken, r.detail, h, strings.Join(trace, "\n"))
}
