package proxy

import (
	"maps"
	"math"
	"slices"

	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Totals counts the calls to one function that have ended at this provider.
type Totals struct {
	Calls, Errors uint64
	durations     histogram
}

// Totals visits each function that has had a call. It reads what the metrics keep anyway.
func (p *Proxy) Totals(yield func(spec.ID, Totals) bool) {
	p.mu.RLock()
	pools := slices.Collect(maps.Values(p.pools))
	p.mu.RUnlock()
	for _, pool := range pools {
		if totals := pool.totals(); totals.Calls > 0 && !yield(pool.id, totals) {
			return
		}
	}
}

func (p *Pool) totals() (totals Totals) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.tally == nil {
		return totals
	}
	totals.durations = p.tally.durations
	for status, count := range p.tally.statuses {
		if totals.Calls += count; judge.OutcomeOf(status) == judge.Failed {
			totals.Errors += count
		}
	}
	return totals
}

// Since returns the calls that have ended after the earlier totals. If those are higher, they were a deleted function's.
func (t Totals) Since(earlier Totals) Totals {
	if t.Calls < earlier.Calls || t.Errors < earlier.Errors {
		return t
	}
	since := Totals{Calls: t.Calls - earlier.Calls, Errors: t.Errors - earlier.Errors, durations: histogram{sum: t.durations.sum - earlier.durations.sum}}
	for i, count := range t.durations.counts {
		if count < earlier.durations.counts[i] {
			return t
		}
		since.durations.counts[i] = count - earlier.durations.counts[i]
	}
	return since
}

// Seconds is the time that the calls took together.
func (t Totals) Seconds() float64 { return t.durations.sum }

// P99Seconds estimates the time within which 99% of the calls ended, from the bucket that it falls in.
func (t Totals) P99Seconds() float64 {
	rank, lower := math.Ceil(.99*float64(t.Calls)), 0.0
	for i, upper := range bounds {
		count := float64(t.durations.counts[i])
		if count > 0 && rank <= count {
			// No call took longer than all together, which makes the figure of a single call exact.
			return min(lower+(upper-lower)*rank/count, t.Seconds())
		}
		rank, lower = rank-count, upper
	}
	return min(lower, t.Seconds())
}
