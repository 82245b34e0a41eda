package async

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// maxAnswer is more than a list may hold.
const maxAnswer = 2000

// Retry queues a failed call again, with all its attempts. If only its callback failed, only that is sent.
func (q *Queue) Retry(ctx context.Context, name CallName) error {
	latest, err := q.latest(ctx, name)
	if err != nil {
		return err
	}
	failed, err := q.store.LastFailed(ctx, name.functions(), name.ID)
	if err != nil {
		return err
	}
	if failed == nil {
		return orchestrators.Errorf(orchestrators.ErrConflict, "the call has not failed: its state is %s", stateOf(latest.Stage, false))
	}
	call := *failed.Call
	if call.Stage = storage.CallBack; call.Failure != "" {
		if _, err := q.config.Find(ctx, call.Function); err != nil {
			return err
		}
		call.Stage, call.Deliveries.Failed, call.Status, call.Reply, call.Truncated = storage.Deliver, 0, 0, storage.Content{}, false
	}
	call.Step, call.Failure, call.CallbackFailure, call.Callbacks.Failed = call.Step+1, "", "", 0
	if err := q.putOnce(ctx, &call, fmt.Sprintf("retry %d %s", failed.Sequence, name.ID)); err != nil {
		return err
	}
	q.resurvey.Raise()
	return q.store.Remove(ctx, failed)
}

// Cancel ends every call with that ID, with no callback. One that runs has its connection closed. One that has failed is discarded.
func (q *Queue) Cancel(ctx context.Context, name CallName) error {
	latest, err := q.latest(ctx, name)
	if err != nil {
		return err
	}
	if latest.Stage == storage.Done {
		// An earlier call with the same ID may be unfinished.
		other, err := q.store.LastUnfinished(ctx, name.functions(), name.ID)
		if err != nil {
			return err
		}
		if other == nil || other.Submitted.Equal(latest.Submitted) {
			return orchestrators.Errorf(orchestrators.ErrConflict, "the call is done already")
		}
	}
	if _, err := q.store.Ask(ctx, storage.Question{ID: name.ID, Function: name.functions(), Cancel: true}); err != nil {
		return err
	}
	for _, last := range []func(context.Context, spec.ID, string) (*storage.Stored, error){q.store.LastUnfinished, q.store.LastFailed} {
		for {
			stored, err := last(ctx, name.functions(), name.ID)
			if stored != nil {
				err = q.store.Remove(ctx, stored)
			}
			if err != nil {
				return err
			}
			if stored == nil {
				break
			}
		}
	}
	q.resurvey.Raise()
	if latest.Stage == storage.Cancelled {
		return nil
	}
	return q.put(ctx, &storage.Call{
		Stage: storage.Cancelled, Function: latest.Function, ID: name.ID, Name: latest.Name, Submitted: latest.Submitted,
		Step: math.MaxInt32, Deliveries: latest.Deliveries, Callbacks: latest.Callbacks,
	})
}

// answer tells any provider which calls this one is delivering or calling back.
func (q *Queue) answer(question storage.Question) (sequences []uint64) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if question.Cancel {
		q.cancelled[CallName{question.Function.Namespace, question.ID}] = time.Now()
	}
	for lane, w := range q.workers {
		w.jobsMu.Lock()
		for sequence, j := range w.jobs {
			if !matches(question.Function, lane.Function) || question.ID != "" && question.ID != j.id {
				continue
			}
			if question.Cancel {
				j.cancel(errCancelled)
			}
			if !lane.Stage.Delayed() && len(sequences) < maxAnswer {
				sequences = append(sequences, sequence)
			}
		}
		w.jobsMu.Unlock()
	}
	return sequences
}
