package schedule

import (
	"cmp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// Status describes a function's schedule, from memory. It is nil if the function asks for none.
func (s *Scheduler) Status(owner orchestrators.Owner) *report.Schedule {
	known := s.follow(owner)
	switch {
	case known.invalid != nil:
		return &report.Schedule{Reason: known.invalid.Error()}
	case known.plan == nil:
		return nil
	}
	plan, state := known.plan, known.state
	status := &report.Schedule{Expression: plan.Schedule.String()}
	if s.Off {
		status.Reason = "the provider has schedules=false, which leaves them to a cron connector"
		return status
	}
	if problem := cmp.Or(s.Queue.Problem(), known.blocker); problem != nil {
		status.Reason = problem.Error()
	}
	if s.idle() {
		return status
	}
	if !plan.Continues(state) {
		state = plan.Begin(state, known.since)
	}
	if status.Next = plan.Next(state); !state.Last.Due.IsZero() {
		status.Last = report.Run{Due: state.Last.Due, QueuedAt: state.Last.Claimed, CallID: callID(state)}
	}
	return status
}
