// Package scaling decides a function's count from its load. The time is always passed in.
package scaling

import (
	"math"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Load is the calls to one function, at one provider or summed over all.
type Load struct {
	RPS float64 `json:"rps"`
	// Concurrency is the mean number of calls in flight or held.
	Concurrency float64 `json:"concurrency"`
	// Idle is the time since a call was last open.
	Idle time.Duration `json:"idle"`
}

// Plus returns the load of two providers together.
func (l Load) Plus(other Load) Load {
	return Load{RPS: l.RPS + other.RPS, Concurrency: l.Concurrency + other.Concurrency, Idle: min(l.Idle, other.Idle)}
}

// CPU is what a function's replicas use together. Unlike a Load, it is whole at each provider.
type CPU struct {
	MilliCPU float64
	// Complete says that every running replica has a figure, and that there is one.
	Complete bool
}

// backlogPatience is how long a backlog has to clear by itself, unless it is the function's metric.
const backlogPatience = 5 * time.Second

// Backlog is a function's async calls that run or are ready to, in the whole queue.
type Backlog struct {
	Calls int
	// Since is when the first was submitted.
	Since time.Time
	// Concurrency is how many may run at once.
	Concurrency int
}

// State is what a decision starts from.
type State struct {
	Policy spec.Scaling
	// Replicas is the count, and ScaledAt when it was last raised, or set by a user.
	Replicas int
	ScaledAt time.Time
	Load     Load
	CPU      CPU
	Backlog  Backlog
	// MaxInflight, if set, is the most calls that one replica takes. Senders is how
	// many providers divide it, and Busiest the concurrency at the one with the most.
	MaxInflight, Senders int
	Busiest              float64
	// Held says that calls are waiting for a replica.
	Held bool
	// Uncertain says that the load may be higher than it looks, so it is no ground for scaling down.
	Uncertain bool
}

// Scaler remembers what the load has asked for. Its zero value has no history.
type Scaler struct {
	// knownSince is when the whole load began to be seen without a gap.
	knownSince time.Time
	// peaks are the counts asked for in the window that no later one has matched, so the first is the highest.
	peaks []peak
	basis State
}

// Basis returns what the latest decision for a function with replicas started from.
func (s *Scaler) Basis() State { return s.basis }

type peak struct {
	at    time.Time
	count int
}

// Decide returns the count that the function should have now.
func (s *Scaler) Decide(now time.Time, state State) int {
	policy := state.Policy
	if state.Replicas == 0 {
		*s = Scaler{}
		if state.Held {
			return policy.Min
		}
		return 0
	}

	s.basis = state
	asked := state.asked(now)
	s.peaks = slices.DeleteFunc(s.peaks, func(p peak) bool { return p.count <= asked || now.Sub(p.at) >= policy.DownWindow })
	s.peaks = append(s.peaks, peak{at: now, count: asked})
	if state.Uncertain || s.knownSince.IsZero() {
		s.knownSince = now
	}

	known := now.Sub(s.knownSince)
	steady := min(known, now.Sub(state.ScaledAt))
	switch {
	case asked > state.Replicas:
		return asked
	case state.Uncertain:
		return state.Replicas
	case policy.SleepAfter > 0 && !state.Held && min(steady, state.Load.Idle) >= policy.SleepAfter:
		return 0
	case steady >= policy.DownWindow:
		return min(state.Replicas, s.peaks[0].count)
	}
	return state.Replicas
}

// asked returns the count that the load asks for.
func (state State) asked(now time.Time) int {
	policy, load := state.Policy, state.Load
	if policy.ManualMax > 0 {
		return state.Replicas
	}
	var needed float64
	switch policy.Metric {
	case spec.Queue:
		needed = float64(state.Backlog.Calls) / policy.Target
	case spec.CPU:
		if needed = state.CPU.MilliCPU / policy.Target; !state.CPU.Complete {
			// The replicas without figures may need all that there is.
			needed = max(needed, float64(state.Replicas))
		}
	case spec.Capacity:
		needed = max(load.Concurrency/policy.Target, state.Backlog.needs(now, policy.Target))
	default:
		needed = max(load.RPS/policy.Target, state.Backlog.needs(now, policy.Target))
	}
	if state.MaxInflight > 0 {
		// Whatever the metric, fewer replicas than this would leave calls waiting.
		needed = max(needed, load.Concurrency/float64(state.MaxInflight), state.Busiest/float64(InflightShare(state.MaxInflight, state.Senders)))
	}
	// A load that is exactly on target must not round up through measuring error.
	const tolerance = 0.01
	return int(min(max(math.Ceil(needed-tolerance), float64(policy.Min)), float64(policy.Max)))
}

// needs returns the replicas for a backlog that has not cleared by itself, where the target counts calls.
func (b Backlog) needs(now time.Time, target float64) float64 {
	if b.Calls <= b.Concurrency || b.Since.IsZero() || now.Sub(b.Since) < backlogPatience {
		return 0
	}
	// More replicas than calls that may run would be idle.
	return min(float64(b.Calls)/target, float64(b.Concurrency))
}

// InflightShare returns how many calls one of the senders may have at a replica.
func InflightShare(maxInflight, senders int) int { return max(1, maxInflight/max(senders, 1)) }
