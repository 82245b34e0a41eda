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

// schedules bound the work, since Nomad takes a request for each replica. A class has its turn once
// in so many rounds, which lets an agent answer for many at once. Those that have waited longest go first.
var schedules = [...]struct {
	every           time.Duration
	rounds, perTurn int
}{
	idle:        {9 * time.Second, 5, 5},
	busy:        {9 * time.Second, 5, 25},
	scalingIdle: {0, 1, 4},
	scalingBusy: {0, 1, math.MaxInt},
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
func (s *Sampler) due(now time.Time, round int) (due []*replica) {
	var waiting [len(schedules)][]*replica
	for _, f := range s.functions {
		schedule := schedules[f.class]
		if round%schedule.rounds != 0 {
			continue
		}
		for _, r := range f.replicas {
			if now.Sub(r.askedAt) >= schedule.every && !s.reading[r.NodeID] {
				waiting[f.class] = append(waiting[f.class], r)
			}
		}
	}
	for class, replicas := range waiting {
		if most := schedules[class].perTurn; len(replicas) > most {
			slices.SortFunc(replicas, func(a, b *replica) int { return a.askedAt.Compare(b.askedAt) })
			replicas = replicas[:most]
		}
		due = append(due, replicas...)
	}
	return due
}
