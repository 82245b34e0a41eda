package schedule

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/decide/timetable"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const keyPrefix = "schedule."

var errRecordChanged = orchestrators.Errorf(orchestrators.ErrConflict, "the function has changed")

// step reads the shared state and moves it on: it begins a new schedule, or claims and submits the run that is due.
func (s *Scheduler) step(ctx context.Context, j *job, known facts) error {
	plan := known.plan
	stored, version, err := s.Queue.Get(ctx, keyPrefix+string(j.owner))
	if err != nil {
		return err
	}
	var state timetable.State
	// Where the queue has lost or damaged it, what this provider remembers is the best there is.
	lost := json.Unmarshal(stored, &state) != nil
	if lost {
		state = known.state
	}
	save := func(next timetable.State) error {
		encoded, err := json.Marshal(next)
		if err != nil {
			return err
		}
		if version, err = s.Queue.Swap(ctx, keyPrefix+string(j.owner), encoded, version); err == nil {
			s.remember(j, next)
		}
		return err
	}

	if lost || !plan.Continues(state) {
		if err := s.confirm(ctx, j, plan); err != nil {
			return err
		}
		if !plan.Continues(state) {
			state = plan.Begin(state, known.since)
		}
		return save(state)
	}
	s.remember(j, state)

	if !state.Last.Pending {
		claimed, due := plan.Claim(state, time.Now())
		if !due {
			return nil
		}
		if err := s.checkOverlap(ctx, known, state); err != nil {
			return err
		}
		if err := save(claimed); err != nil {
			return err
		}
		state = claimed
	}
	if err := s.Queue.SubmitOnce(ctx, submission(known.record.ID, state)); err != nil {
		return err
	}
	state.Last.Pending = false
	return save(state)
}

func (s *Scheduler) checkOverlap(ctx context.Context, known facts, state timetable.State) error {
	if known.plan.Schedule.Overlap || state.Last.Due.IsZero() {
		return nil
	}
	going, err := s.Queue.Unfinished(ctx, known.record.ID, callID(state))
	if going {
		return errStillGoing
	}
	return err
}

func (s *Scheduler) removeState(ctx context.Context, j *job) error {
	// A record that cannot be opened may still have a schedule.
	if s.Functions.Cached(string(j.owner)).Err != nil {
		return nil
	}
	if _, version, err := s.Queue.Get(ctx, keyPrefix+string(j.owner)); err != nil || version == 0 {
		return err
	}
	if err := s.confirm(ctx, j, nil); err != nil {
		return err
	}
	s.remember(j, timetable.State{})
	return s.Queue.Delete(ctx, keyPrefix+string(j.owner))
}

// confirm asks the orchestrator whether plan is still the function's. A provider
// whose copy of the record lags must not undo what another has stored for a newer one.
func (s *Scheduler) confirm(ctx context.Context, j *job, plan *timetable.Plan) error {
	e, err := s.Functions.Read(ctx, string(j.owner))
	if err = cmp.Or(err, e.Err); err == nil && s.follow(j.owner).plan != plan {
		return errRecordChanged
	}
	return err
}

func (s *Scheduler) remember(j *job, state timetable.State) {
	s.mu.Lock()
	defer s.mu.Unlock()
	j.state = state
}

// submission is the call that the cron connector makes, and the time that it was due.
func submission(function spec.ID, state timetable.State) async.Submission {
	return async.Submission{ID: callID(state), Function: function, Header: fmt.Sprintf(
		"X-Topic: %s\r\nX-Connector: cron-connector\r\nX-Scheduled-Time: %s\r\n", spec.CronTopic, state.Last.Due.Format(time.RFC3339Nano))}
}

// callID is that of the state's last run, and the same at every provider.
func callID(state timetable.State) string {
	return uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%s %d", state.Function, state.Last.Due.UnixNano())).String()
}
