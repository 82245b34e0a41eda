// Package judge decides from calls whether a new revision is worse than the old
// one, and whether a replica is worse than its siblings. It is pure: the time and
// the luck of each call are passed in.
package judge

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

// Outcome is what a call says of the replica that had it.
type Outcome int

// The outcomes.
const (
	// Neutral is a 4xx, or a call that its caller or the provider gave up.
	Neutral Outcome = iota
	Served
	// Failed is a 5xx, or a reply that broke off or never came.
	Failed
)

// OutcomeOf returns the outcome of a call that ended with the status.
func OutcomeOf(status int) Outcome {
	switch {
	case status >= 500:
		return Failed
	case status >= 400:
		return Neutral
	}
	return Served
}

// Tally counts calls that were not neutral.
type Tally struct {
	Calls  int `json:"calls"`
	Errors int `json:"errors"`
}

// Add counts one call.
func (t *Tally) Add(failed bool) {
	if t.Calls++; failed {
		t.Errors++
	}
}

func (t Tally) served() int { return t.Calls - t.Errors }

// Plus returns both tallies together.
func (t Tally) Plus(other Tally) Tally { return Tally{t.Calls + other.Calls, t.Errors + other.Errors} }

// History is the outcomes of the last 64 calls that were not neutral.
type History struct {
	failed uint64
	length int
}

// Add notes one call.
func (h *History) Add(failed bool) {
	h.failed, h.length = h.failed<<1, min(h.length+1, 64)
	if failed {
		h.failed |= 1
	}
}

// Tally counts them.
func (h History) Tally() Tally { return Tally{h.length, bits.OnesCount64(h.failed)} }

// logRatio is the evidence in one event, for its odds being ratio times those of chance
// and against their being the same. While they are the same, its exponential has a mean of 1.
func logRatio(ratio, chance float64, happened bool) float64 {
	against := math.Log1p(chance * (ratio - 1))
	if happened {
		return math.Log(ratio) - against
	}
	return -against
}

// Calls is a tally with the times until the replies began.
type Calls struct {
	Tally
	// Latency has four buckets for each doubling of microseconds.
	Latency []uint32 `json:"latency,omitempty"`
}

// Add counts one call.
func (c *Calls) Add(failed bool, took time.Duration) {
	c.Tally.Add(failed)
	micros := uint64(max(took.Microseconds(), 4))
	shift := bits.Len64(micros) - 3
	bucket := 4*shift + int(micros>>shift) - 4
	c.grow(bucket + 1)
	c.Latency[bucket]++
}

func (c *Calls) grow(buckets int) {
	if missing := buckets - len(c.Latency); missing > 0 {
		c.Latency = append(c.Latency, make([]uint32, missing)...)
	}
}

// Plus returns both together, and shares no memory with either.
func (c Calls) Plus(other Calls) Calls {
	sum := Calls{c.Tally.Plus(other.Tally), slices.Clone(c.Latency)}
	sum.grow(len(other.Latency))
	for bucket, count := range other.Latency {
		sum.Latency[bucket] += count
	}
	return sum
}

// P99 returns the time within which 99% of the replies began, at most a quarter too high.
func (c Calls) P99() time.Duration {
	slower := c.Calls / 100
	for bucket, count := range slices.Backward(c.Latency) {
		if slower -= int(count); slower < 0 {
			return time.Duration(5+bucket%4) << (bucket / 4) * time.Microsecond
		}
	}
	return 0
}

// recentSpan is half of the longest time that a call stays recent.
const recentSpan = 30 * time.Second

// Recent holds the calls of the last 30 to 60 seconds.
type Recent struct {
	since             time.Time
	current, previous Calls
}

// Add counts one call.
func (r *Recent) Add(now time.Time, failed bool, took time.Duration) {
	r.advance(now)
	r.current.Add(failed, took)
}

// Calls returns them.
func (r *Recent) Calls(now time.Time) Calls {
	r.advance(now)
	return r.current.Plus(r.previous)
}

func (r *Recent) advance(now time.Time) {
	switch age := now.Sub(r.since); {
	case age >= 2*recentSpan:
		*r = Recent{since: now}
	case age >= recentSpan:
		*r = Recent{since: r.since.Add(recentSpan), previous: r.current}
	}
}
