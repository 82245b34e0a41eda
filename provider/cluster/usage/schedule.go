package usage

import (
	"math"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// busyFor is how long after a call a function counts as busy.
const busyFor = time.Minute

// class says how closely a function's replicas are followed.
type class int

const (
	idle class = iota
	busy
	// These two scale on CPU.
	scalingIdle
	scalingBusy
)

// schedules bound the work, since Nomad takes a request for each replica. Where
// more are due than a round takes, those that have waited longest go first.
var schedules = [...]struct {
	every    time.Duration
	perRound int
}{
	idle:        {10 * time.Second, 1},
	busy:        {10 * time.Second, 5},
	scalingIdle: {0, 4},
	scalingBusy: {0, math.MaxInt},
}

func classOf(f *record.Function, sinceCall time.Duration) class {
	policy := f.InForce().Spec.Scaling
	// Where the count cannot move, the figures are only for show.
	switch scales := policy.Metric == spec.CPU && policy.Max > policy.Min; {
	case scales && (sinceCall < busyFor || f.Replicas > policy.Min):
		return scalingBusy
	case scales:
		return scalingIdle
	case sinceCall < busyFor:
		return busy
	}
	return idle
}

// due returns the replicas to read in this round. It leaves out the nodes that have yet to answer an earlier one.
func (s *Sampler) due(now time.Time) (due []*replica) {
	var waiting [len(schedules)][]*replica
	for _, f := range s.functions {
		for _, r := range f.replicas {
			if now.Sub(r.askedAt) >= schedules[f.class].every && !s.reading[r.NodeID] {
				waiting[f.class] = append(waiting[f.class], r)
			}
		}
	}
	for class, replicas := range waiting {
		if most := schedules[class].perRound; len(replicas) > most {
			slices.SortFunc(replicas, func(a, b *replica) int { return a.askedAt.Compare(b.askedAt) })
			replicas = replicas[:most]
		}
		due = append(due, replicas...)
	}
	return due
}
