package async

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	surveyInterval = time.Second
	// surveyGap is the least time between two, however often one is asked for.
	surveyGap = 50 * time.Millisecond
	// sweepInterval is shorter than a lane's consumer outlasts its workers.
	sweepInterval = 30 * time.Second
	// countGap is the time between two counts of the failed calls, for each that there is.
	countGap = 500 * time.Microsecond
)

// A survey is the state of the queue at one moment. It is not changed once it is shared.
type survey struct {
	storage.State
	functions map[spec.ID]report.Backlog
	// due counts the calls that could be delivered now, or are.
	due map[spec.ID]int

	// The rest is dear to learn, so each survey takes from the last what has not changed.
	heads   map[storage.Lane]head
	failed  map[spec.ID]int
	counted storage.State
	countAt time.Time
}

// head is a lane's first unfinished call.
type head struct {
	after     uint64
	submitted time.Time
}

type growth struct {
	calls map[spec.ID]int
	bytes int64
}

func newGrowth() growth { return growth{calls: map[spec.ID]int{}} }

func (q *Queue) lastSurvey() *survey {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.survey
}

// Backlog returns a function's, from memory.
func (q *Queue) Backlog(function spec.ID) report.Backlog { return q.lastSurvey().functions[function] }

// Due returns how many of a function's calls run or are ready to, and since when the first has been in the queue.
func (q *Queue) Due(function spec.ID) (count int, since time.Time) {
	if q.Problem() != nil {
		return 0, time.Time{}
	}
	survey := q.lastSurvey()
	return survey.due[function], survey.heads[storage.Lane{Function: function, Stage: storage.Deliver}].submitted
}

// State returns that of the whole queue, from memory. If namespaces are named, only their calls are counted.
func (q *Queue) State(namespaces ...string) report.Queue {
	survey := q.lastSurvey()
	state := report.Queue{Bytes: survey.Bytes, MaxBytes: q.config.Storage.MaxBytes, Replicas: survey.Replicas}
	if problem := q.Problem(); problem != nil {
		state.Problem = problem.Error()
	}
	for function, b := range survey.functions {
		if len(namespaces) > 0 && !slices.ContainsFunc(namespaces, func(namespace string) bool { return matches(spec.ID{Namespace: namespace}, function) }) {
			continue
		}
		state.Backlog = report.Backlog{
			Waiting: state.Waiting + b.Waiting, Running: state.Running + b.Running, Callbacks: state.Callbacks + b.Callbacks,
			Failed: state.Failed + b.Failed, Oldest: earlier(state.Oldest, b.Oldest),
		}
	}
	return state
}

// earlier takes the zero time for none.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

// keepSurveying also finds out whether the queue can be used, and prepares it whenever it comes back.
func (q *Queue) keepSurveying(ctx context.Context) {
	sweeper := pace.NewSignal()
	sweeping := make(chan struct{})
	defer func() { <-sweeping }()
	go func() {
		defer close(sweeping)
		for sweeper.Wait(ctx, sweepInterval) {
			q.sweep(ctx)
		}
	}()

	var prepared bool
	var reconnects uint64
	var stale error
	for wait := time.Duration(0); q.resurvey.Wait(ctx, wait); pace.Sleep(ctx, surveyGap) {
		began, now := time.Now(), q.store.Reconnects()
		fresh := !prepared || now != reconnects
		err := q.store.Connected()
		if before := stale; err == nil && (fresh || stale != nil) {
			if stale, err = q.store.Prepare(ctx); stale != nil && before == nil {
				q.config.Logger.Warn("the queue keeps its earlier replicas and limits; will try again", "error", stale)
			}
		}
		if err == nil {
			err = q.takeSurvey(ctx)
		}
		if ctx.Err() != nil {
			return
		}
		q.setProblem(err)
		// A survey of very many lanes is made less often.
		prepared, reconnects, wait = err == nil, now, min(max(surveyInterval, 10*time.Since(began)), 5*surveyInterval)
		if err != nil {
			wait = pause
		} else if fresh {
			sweeper.Raise()
		}
	}
}

// takeSurvey also gives each lane that has calls a worker.
func (q *Queue) takeSurvey(ctx context.Context) error {
	q.mu.Lock()
	last, seen := q.survey, growth{calls: maps.Clone(q.added.calls), bytes: q.added.bytes}
	q.mu.Unlock()
	state, err := q.store.State(ctx)
	if err != nil {
		return err
	}
	next := &survey{
		State: state, functions: map[spec.ID]report.Backlog{}, due: map[spec.ID]int{}, heads: map[storage.Lane]head{},
		failed: last.failed, counted: last.counted, countAt: last.countAt,
	}
	if state.Failures != last.counted.Failures && time.Since(last.countAt) > time.Duration(state.Failures.Count)*countGap {
		if failed, err := q.store.FailedCounts(ctx); err == nil {
			next.failed, next.counted, next.countAt = failed, state, time.Now()
		}
	}
	for function, count := range next.failed {
		next.functions[function] = report.Backlog{Failed: count}
	}
	for _, lane := range state.Lanes {
		if lane.Unfinished() > 0 {
			q.workerOf(lane.Lane)
			next.add(lane, q.headOf(ctx, lane, last))
		}
	}

	q.mu.Lock()
	defer q.mu.Unlock()
	q.survey = next
	q.added.bytes -= seen.bytes
	for function, count := range seen.calls {
		if q.added.calls[function] -= count; q.added.calls[function] == 0 {
			delete(q.added.calls, function)
		}
	}
	maps.DeleteFunc(q.cancelled, func(_ CallName, at time.Time) bool { return time.Since(at) > time.Minute })
	return nil
}

func (s *survey) add(lane storage.LaneState, first head) {
	b := s.functions[lane.Function]
	switch lane.Stage {
	case storage.Deliver:
		b.Waiting, b.Running, s.due[lane.Function] = b.Waiting+lane.Untaken, lane.Taken, lane.Unfinished()
	case storage.DeliverLater:
		b.Waiting += lane.Unfinished()
	default:
		b.Callbacks += lane.Unfinished()
	}
	b.Oldest, s.heads[lane.Lane] = earlier(b.Oldest, first.submitted), first
	s.functions[lane.Function] = b
}

// headOf is zero for a lane of callbacks.
func (q *Queue) headOf(ctx context.Context, lane storage.LaneState, last *survey) head {
	known := last.heads[lane.Lane]
	if !lane.Stage.Delivering() || known.after == lane.FinishedTo && !known.submitted.IsZero() {
		return known
	}
	if first, _ := q.store.Next(ctx, lane.Lane, lane.FinishedTo); first != nil {
		return head{after: lane.FinishedTo, submitted: first.Submitted}
	}
	return head{}
}

// sweep clears up after providers that were lost. It trims what they had finished,
// and finds the calls whose consumer expired while no provider ran.
func (q *Queue) sweep(ctx context.Context) {
	survey := q.lastSurvey()
	unexplained, open := survey.Calls, map[storage.Lane]bool{}
	for _, lane := range survey.Lanes {
		unexplained, open[lane.Lane] = unexplained-lane.Unfinished(), true
	}
	if unexplained <= 0 || q.Problem() != nil {
		return
	}
	for _, lane := range survey.Lanes {
		if lane.Unfinished() == 0 {
			_ = q.store.Purge(ctx, lane)
		}
	}
	// The first of these, any function, comes to the calls of deleted ones in their turn.
	for _, function := range append([]spec.ID{{}}, q.config.Functions()...) {
		if found, _ := q.store.Next(ctx, storage.Lane{Function: function}, 0); found != nil {
			for _, stage := range storage.Unfinished {
				if lane := (storage.Lane{Function: found.Function, Stage: stage}); !open[lane] {
					if first, _ := q.store.Next(ctx, lane, 0); first != nil {
						q.workerOf(lane)
					}
				}
			}
		}
	}
}
