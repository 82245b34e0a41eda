package async

import (
	"context"
	"errors"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Filter chooses calls. The parts of Function that are empty mean any, and no State means the unfinished and the failed.
type Filter struct {
	Function spec.ID
	State    report.CallState
	Limit    int
}

var errEnough = errors.New("the list is full")

// listing gathers the calls of one List.
type listing struct {
	Filter
	calls []report.Call
}

// List returns the running calls, then the other unfinished ones, then those that have ended, each in the queue's order.
// more says that the limit, or the end of ctx, left some out.
func (q *Queue) List(ctx context.Context, filter Filter) (calls []report.Call, more bool, err error) {
	if err := q.Problem(); err != nil {
		return nil, false, err
	}
	l := &listing{Filter: filter}
	if !filter.State.Ended() {
		err = q.listUnfinished(ctx, l)
	}
	if err == nil && (filter.State == "" || filter.State.Ended()) {
		stage := map[report.CallState]storage.Stage{"": storage.Failed, report.CallFailed: storage.Failed, report.CallDone: storage.Done, report.CallCancelled: storage.Cancelled}
		err = q.listLane(ctx, l, storage.Lane{Function: filter.Function, Stage: stage[filter.State]}, 0)
	}
	if errors.Is(err, errEnough) || err != nil && ctx.Err() != nil && len(l.calls) > 0 {
		return l.calls, true, nil
	}
	return l.calls, false, err
}

func (q *Queue) listUnfinished(ctx context.Context, l *listing) error {
	state, err := q.store.State(ctx)
	if err != nil {
		return err
	}
	taken, err := q.store.Ask(ctx, storage.Question{Function: l.Function})
	if err != nil {
		return err
	}
	slices.Sort(taken)
	listedTo := map[storage.Lane]uint64{}
	for _, sequence := range slices.Compact(taken) {
		stored, err := q.store.Next(ctx, storage.Lane{}, sequence-1)
		if stored != nil && stored.Sequence == sequence {
			listedTo[stored.Lane()], err = sequence, l.add(newReport(stored.Call, true))
		}
		if err != nil {
			return err
		}
	}
	for _, lane := range state.Lanes {
		if !matches(l.Function, lane.Function) || lane.Unfinished() == 0 || !l.wants(stateOf(lane.Stage, false)) {
			continue
		}
		// A call that was taken and is with no provider is finished, unless it only waits to be due.
		after := max(lane.TakenTo, listedTo[lane.Lane])
		if lane.Stage.Delayed() {
			after = lane.FinishedTo
		}
		if err := q.listLane(ctx, l, lane.Lane, after); err != nil {
			return err
		}
	}
	return nil
}

func (q *Queue) listLane(ctx context.Context, l *listing, lane storage.Lane, after uint64) error {
	for {
		stored, err := q.store.Next(ctx, lane, after)
		if stored == nil {
			return err
		}
		if err := l.add(newReport(stored.Call, false)); err != nil {
			return err
		}
		after = stored.Sequence
	}
}

func (l *listing) wants(state report.CallState) bool { return l.State == "" || l.State == state }

func (l *listing) add(call report.Call) error {
	if !l.wants(call.State) {
		return nil
	}
	if len(l.calls) == l.Limit {
		return errEnough
	}
	l.calls = append(l.calls, call)
	return nil
}

func matches(filter, function spec.ID) bool {
	return (filter.Name == "" || filter.Name == function.Name) && (filter.Namespace == "" || filter.Namespace == function.Namespace)
}

// Show returns the latest call with that ID, and if asked its headers and bodies.
func (q *Queue) Show(ctx context.Context, name CallName, content bool) (report.Call, error) {
	stored, err := q.latest(ctx, name)
	if err != nil {
		return report.Call{}, err
	}
	var taken []uint64
	if stored.Stage == storage.Deliver {
		if taken, err = q.store.Ask(ctx, storage.Question{ID: name.ID, Function: stored.Function}); err != nil {
			return report.Call{}, err
		}
	}
	call := newReport(stored.Call, slices.Contains(taken, stored.Sequence))
	if request := stored.Request; content && request.Header != "" {
		call.Request = &report.Content{Path: stored.Path, Header: request.Header, Body: request.Body}
	}
	if reply := stored.Reply; content && reply.Header != "" {
		call.Reply = &report.Content{Header: reply.Header, Body: reply.Body, Truncated: stored.Truncated}
	}
	return call, nil
}

func (q *Queue) latest(ctx context.Context, name CallName) (*storage.Stored, error) {
	if err := q.Problem(); err != nil {
		return nil, err
	}
	stored, err := q.store.Latest(ctx, name.functions(), name.ID)
	if stored == nil && err == nil {
		err = orchestrators.Errorf(orchestrators.ErrNotFound, "no async call has the ID %.80q: it may have ended too long ago", name.ID)
	}
	return stored, err
}

func newReport(call *storage.Call, taken bool) report.Call {
	return report.Call{
		ID: call.ID, Function: call.Function.Name, Namespace: call.Function.Namespace, State: stateOf(call.Stage, taken),
		SubmittedAt: call.Submitted, Reason: reason(call), NextAttemptAt: call.Due, Attempts: call.Deliveries.Last, Callbacks: call.Callbacks.Last,
	}
}

func stateOf(stage storage.Stage, taken bool) report.CallState {
	switch stage {
	case storage.Deliver:
		if taken {
			return report.CallRunning
		}
		return report.CallWaiting
	case storage.CallBack:
		return report.CallCallingBack
	case storage.Done:
		return report.CallDone
	case storage.Failed:
		return report.CallFailed
	case storage.Cancelled:
		return report.CallCancelled
	}
	return report.CallRetrying
}

// CallName names async calls. Callers choose IDs, so another namespace may have the same. An empty Namespace means any.
type CallName struct{ Namespace, ID string }

func (n CallName) functions() spec.ID { return spec.ID{Namespace: n.Namespace} }
