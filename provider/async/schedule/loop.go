package schedule

import (
	"context"
	"errors"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	stepTimeout = 10 * time.Second
	// clockCheck bounds a wait, since a timer does not notice that the clock was set.
	clockCheck = time.Minute
	// deliveryGrace keeps a function awake from its tick until the call arrives.
	deliveryGrace = time.Second
)

// errStillGoing is no fault: the run that is due starts when the last has ended.
var errStillGoing = errors.New("the last run is still going")

// run makes a pass whenever one is due, until the function asks for no schedule and has no state.
func (s *Scheduler) run(ctx context.Context, j *job) {
	retry := pace.NewRetry()
	for wait := time.Duration(0); j.changed.Wait(ctx, wait); {
		var err error
		wait, err = s.pass(ctx, j)
		// A conflict is another provider getting there first, which the next pass takes in.
		if !errors.Is(err, orchestrators.ErrConflict) && ctx.Err() == nil {
			s.noteBlocker(j, err)
		}
		if err != nil {
			wait = retry.NextBackOff()
			continue
		}
		retry.Reset()
		if wait == pace.Forever && s.forget(j) {
			return
		}
	}
}

// pass returns the time until the next. Between ticks it uses only memory.
func (s *Scheduler) pass(ctx context.Context, j *job) (time.Duration, error) {
	known := s.follow(j.owner)
	plan, state, now := known.plan, known.state, time.Now()
	switch {
	case s.idle():
		return pace.Forever, nil
	case plan == nil:
		return pace.Forever, s.withQueue(ctx, func(ctx context.Context) error { return s.removeState(ctx, j) })
	}
	next := plan.Next(state)
	if !plan.Continues(state) || state.Last.Pending || known.blocker != nil || !next.IsZero() && !now.Before(next) {
		err := s.withQueue(ctx, func(ctx context.Context) error { return s.step(ctx, j, known) })
		return 0, err
	}
	if next.IsZero() {
		return pace.Forever, nil
	}
	if wakeAt := plan.WakeAt(state); now.Before(wakeAt) {
		next = wakeAt
	} else if s.Queue.Problem() == nil {
		s.Wake(j.owner, next.Add(deliveryGrace))
	}
	return min(time.Until(next), pace.UntilNext(clockCheck)), nil
}

// idle reports whether this provider will never start a run.
func (s *Scheduler) idle() bool { return s.Off || errors.Is(s.Queue.Problem(), async.ErrNoQueue) }

func (s *Scheduler) withQueue(ctx context.Context, work func(context.Context) error) error {
	if err := s.Queue.Problem(); err != nil {
		return err
	}
	if err := s.stepSlots.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.stepSlots.Release(1)
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	return work(ctx)
}

func (s *Scheduler) noteBlocker(j *job, err error) {
	s.mu.Lock()
	first := j.blocker == nil || errors.Is(j.blocker, errStillGoing)
	j.blocker = err
	s.mu.Unlock()
	// An outage of the queue is logged once, and not for each function.
	if first && err != nil && !errors.Is(err, errStillGoing) && s.Queue.Problem() == nil {
		s.Logger.Warn("will try the schedule again", "function", j.owner, "error", err)
	}
}

// forget drops a job with nothing left to do or to report, and reports whether it did.
func (s *Scheduler) forget(j *job) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j.plan != nil || j.invalid != nil {
		return false
	}
	delete(s.jobs, j.owner)
	return true
}
