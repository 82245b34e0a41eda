// Package history keeps the last hour of each function's calls, replicas and usage, in memory.
// It reads counters that exist anyway, so it costs a call nothing, and a function that sleeps has no samples.
package history

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// Interval is the time that one sample covers, and Length how long it is kept.
	Interval = 10 * time.Second
	Length   = time.Hour
)

// slot numbers the intervals by the clock, so that all providers' samples line up.
type slot int32

// lastSlot is the latest that has ended by then.
func lastSlot(t time.Time) slot { return slot(t.Unix() / int64(Interval/time.Second)) }

// Point is one function over some time. Its JSON travels between providers.
type Point struct {
	// These are one provider's share, until they are added up. Seconds is the time of all the calls.
	Calls      uint32  `json:"calls,omitzero"`
	Errors     uint32  `json:"errors,omitzero"`
	Seconds    float32 `json:"seconds,omitzero"`
	P99Seconds float32 `json:"p99,omitzero"`
	// Every provider sees the whole of these. They are the highest that was seen.
	Desired     uint16  `json:"desired,omitzero"`
	Available   uint16  `json:"available,omitzero"`
	MilliCPU    float32 `json:"cpu,omitzero"`
	MemoryBytes float32 `json:"memory,omitzero"`
}

// add takes in a later sample, or another provider's.
func (p *Point) add(other Point) {
	p.Calls, p.Errors, p.Seconds = p.Calls+other.Calls, p.Errors+other.Errors, p.Seconds+other.Seconds
	p.P99Seconds = max(p.P99Seconds, other.P99Seconds)
	p.Desired, p.Available = max(p.Desired, other.Desired), max(p.Available, other.Available)
	p.MilliCPU, p.MemoryBytes = max(p.MilliCPU, other.MilliCPU), max(p.MemoryBytes, other.MemoryBytes)
}

type sample struct {
	slot slot
	Point
}

// Replicas is a function's counts.
type Replicas struct{ Desired, Available int }

// Config is where a history's figures come from.
type Config struct {
	Calls    iter.Seq2[spec.ID, proxy.Totals]
	Replicas iter.Seq2[spec.ID, Replicas]
	Usage    func() []report.MeasuredReplica
	// Gather asks the other providers at a path, and counts those that give no answer.
	Gather func(ctx context.Context, path string) (shares [][]Timeline, missing int)
}

// History is one provider's samples.
type History struct {
	config Config
	began  slot
	// counted is the totals at the last sample. Only Run touches it.
	counted map[spec.ID]*counted

	mu sync.Mutex
	// samples are oldest first, and leave out those of nothing.
	samples map[spec.ID][]sample
}

type counted struct {
	proxy.Totals
	at slot
}

// New starts nothing.
func New(config Config) *History {
	return &History{config: config, began: lastSlot(time.Now()), counted: map[spec.ID]*counted{}, samples: map[spec.ID][]sample{}}
}

// Run takes samples until ctx ends.
func (h *History) Run(ctx context.Context) {
	for pace.Sleep(ctx, pace.UntilNext(Interval)) {
		// A timer may end just before the clock's own boundary.
		h.sample(lastSlot(time.Now().Add(time.Second)))
	}
}

func (h *History) sample(now slot) {
	points := h.newCalls(now)
	for id, replicas := range h.config.Replicas {
		if replicas != (Replicas{}) {
			point := points[id]
			point.Desired, point.Available = uint16(replicas.Desired), uint16(replicas.Available)
			points[id] = point
		}
	}
	for _, replica := range h.config.Usage() {
		point := points[replica.Function]
		point.MilliCPU += float32(replica.MilliCPU)
		point.MemoryBytes += float32(replica.MemoryBytes)
		points[replica.Function] = point
	}

	h.mu.Lock()
	defer h.mu.Unlock()
	for id, samples := range h.samples {
		// One from the future is left by a clock that was set back.
		samples = slices.DeleteFunc(samples, func(s sample) bool { return s.slot <= now-slot(Length/Interval) || s.slot > now })
		if h.samples[id] = samples; len(samples) == 0 {
			delete(h.samples, id)
		}
	}
	for id, point := range points {
		h.samples[id] = append(h.samples[id], sample{now, point})
	}
}

// newCalls returns the calls since the last sample.
func (h *History) newCalls(now slot) map[spec.ID]Point {
	points := map[spec.ID]Point{}
	for id, totals := range h.config.Calls {
		earlier := h.counted[id]
		if earlier == nil {
			earlier = new(counted)
			h.counted[id] = earlier
		}
		if calls := totals.Since(earlier.Totals); calls.Calls > 0 {
			points[id] = Point{Calls: uint32(calls.Calls), Errors: uint32(calls.Errors), Seconds: float32(calls.Seconds()), P99Seconds: float32(calls.P99Seconds())}
		}
		*earlier = counted{totals, now}
	}
	for id, earlier := range h.counted {
		if earlier.at != now {
			delete(h.counted, id)
		}
	}
	return points
}
