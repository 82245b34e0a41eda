// Package timetable decides when a scheduled function runs. The time is always passed in.
package timetable

import (
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Plan is the schedule of the revision that is in force.
type Plan struct {
	// Function is the function's UID.
	Function string
	Revision int
	Schedule *spec.Schedule
	// Replaced is the last revision that served with another schedule or none, or 0.
	Replaced int
	// StartTime is how long a replica may need to become available.
	StartTime time.Duration
}

// PlanOf returns nil for a function with no schedule, and with it an error if it seems to ask for one. f may be nil.
func PlanOf(f *record.Function) (*Plan, error) {
	if !f.Live() {
		return nil, nil
	}
	current := f.InForce()
	schedule, err := current.Spec.Schedule()
	if schedule == nil {
		return nil, err
	}
	plan := &Plan{Function: f.UID, Revision: current.Number, Schedule: schedule, StartTime: current.StartGrace() + current.Spec.Probes.Ready.InitialDelay}
	for _, r := range f.Revisions {
		if r.Proven && r.Number < current.Number {
			if other, _ := r.Spec.Schedule(); other == nil || other.String() != schedule.String() {
				plan.Replaced = r.Number
			}
		}
	}
	return plan, nil
}

// State is how far a function's schedule has come. The providers share it, and change it by compare-and-swap.
type State struct {
	// These are of the plan that it began with.
	Function string `json:"function"`
	Revision int    `json:"revision"`
	Schedule string `json:"schedule"`
	// Origin is when it began, and what intervals count from.
	Origin time.Time `json:"origin"`
	// Through is the time up to which every tick has had its run.
	Through time.Time `json:"through"`
	Last    Run       `json:"last,omitzero"`
}

// Run is one call, for one tick or for several that could not run in their time.
type Run struct {
	// Due is its first tick, and Claimed when a provider decided on it.
	Due     time.Time `json:"due"`
	Claimed time.Time `json:"claimed"`
	// Pending says that it may not be in the queue yet.
	Pending bool `json:"pending,omitempty"`
}

// Continues reports whether the state is this schedule's, with no other in between.
func (p *Plan) Continues(s State) bool {
	return s.Function == p.Function && s.Schedule == p.Schedule.String() && s.Revision > p.Replaced
}

// Begin returns the state of a schedule that came into force at that time. It keeps the
// function's last run from the state before, so that the next neither repeats nor overlaps it.
func (p *Plan) Begin(before State, at time.Time) State {
	s := State{Function: p.Function, Revision: p.Revision, Schedule: p.Schedule.String(), Origin: at.UTC(), Through: at.UTC()}
	if before.Function == p.Function {
		if s.Last = before.Last; before.Through.After(at) {
			s.Through = before.Through
		}
	}
	return s
}

// Next returns the first tick that has had no run. It may be past, and is zero if there is none.
func (p *Plan) Next(s State) time.Time { return NextTick(p.Schedule, s.Origin, s.Through) }

// Claim returns the state with one run for all the ticks that are due, and false if none is.
func (p *Plan) Claim(s State, now time.Time) (State, bool) {
	due := p.Next(s)
	if due.IsZero() || due.After(now) {
		return s, false
	}
	s.Through, s.Last = now.UTC(), Run{Due: due, Claimed: now.UTC(), Pending: true}
	return s, true
}

// WakeAt returns when to wake the function for its next tick. It may sleep for two thirds of the time between two runs, at least.
func (p *Plan) WakeAt(s State) time.Time {
	next := p.Next(s)
	return next.Add(-min(p.StartTime, next.Sub(s.Through)/3))
}
