package async

import (
	"context"
	"errors"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

// jobCost is a job's goroutine, in bytes.
const jobCost = 16 << 10

var errCancelled = errors.New("the call was cancelled")

// A job takes one call through one stage.
type job struct {
	*worker
	taken *storage.Taken
	call  *storage.Call
	// id and submitted are the call's, for other goroutines.
	id        string
	submitted time.Time

	// ctx ends with errCancelled, or when the provider can wait no longer.
	ctx    context.Context
	cancel context.CancelCauseFunc
	// renewedAt is guarded by the worker's jobsMu.
	renewedAt    time.Time
	acknowledged bool

	callClaim, replyClaim *budget.Claim
}

// newJob returns nil if there is nothing to do.
func (w *worker) newJob(taken *storage.Taken) *job {
	call, err := taken.Call()
	if err != nil {
		w.config.Logger.Warn("leaving an async call to another provider", "function", w.lane.Function.String(), "error", err)
		taken.GiveBack(time.Minute)
		return nil
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.jobsMu.Lock()
	defer w.jobsMu.Unlock()
	// Its lease ended while the queue was away, but it still runs here.
	if running := w.jobs[taken.Sequence]; running != nil && running.submitted.Equal(call.Submitted) {
		return nil
	}
	j := &job{
		worker: w, taken: taken, call: call, id: call.ID, submitted: call.Submitted, renewedAt: time.Now(),
		callClaim: w.config.Budget.Claim(&w.callMemory), replyClaim: w.config.Budget.Claim(&w.replyMemory),
	}
	j.callClaim.Add(jobCost + Copies*taken.Size())
	j.ctx, j.cancel = context.WithCancelCause(w.running)
	if w.cancelled[CallName{"", call.ID}].After(call.Submitted) || w.cancelled[CallName{call.Function.Namespace, call.ID}].After(call.Submitted) {
		j.cancel(errCancelled)
	}
	w.jobs[taken.Sequence] = j
	return j
}

func (j *job) run() {
	defer j.cancel(nil)
	defer j.callClaim.Reset(&j.callMemory, 0)
	defer j.replyClaim.Reset(&j.replyMemory, 0)

	wait := time.Until(j.call.Due)
	if j.call.Stage.Delayed() && wait > 0 && j.ctx.Err() == nil {
		j.giveBack(wait)
	} else if err := j.advance(); err == nil || errors.Is(context.Cause(j.ctx), errCancelled) {
		j.finish()
	} else {
		j.giveBack(0)
	}
}

// advance does what the call's stage asks for, and stores the next. It fails only if the call is cancelled or the provider stops.
func (j *job) advance() (err error) {
	if err := j.ctx.Err(); err != nil || j.advancedAlready() {
		return err
	}
	switch j.call.Stage {
	case storage.Deliver:
		err = j.deliver()
	case storage.CallBack:
		err = j.callBack()
	case storage.DeliverLater:
		j.call.Stage, j.call.Due = storage.Deliver, time.Time{}
	default:
		j.call.Stage, j.call.Due = storage.CallBack, time.Time{}
	}
	if err != nil {
		return err
	}
	if j.call.Step++; j.call.Stage == storage.Failed {
		j.config.Logger.Warn("an async call failed", "function", j.call.Function.String(), "call_id", j.id, "reason", reason(j.call))
	}
	// Only the result could still be lost, so the next call need not wait until that is on disk.
	if j.acknowledged = j.call.Stage == storage.Done; j.acknowledged {
		j.taken.Acknowledge()
	}
	// Giving up would run the function again. A provider that is stopping does so all the same
	// once the lease is over, since the queue may have been removed along with it.
	for began := time.Now(); j.put(j.ctx, j.call) != nil; {
		j.acknowledged = false
		if time.Since(began) > storage.Lease && j.taking.Err() != nil {
			return j.taking.Err()
		}
		if !pace.Sleep(j.ctx, pause) {
			return j.ctx.Err()
		}
		// A write that a slow disk answered too late is there all the same.
		if j.stored(j.call.Step) {
			break
		}
	}
	return nil
}

// advancedAlready reports whether an earlier job stored the next stage, and only its acknowledgement was lost.
func (j *job) advancedAlready() bool {
	return j.taken.Again && !j.call.Stage.Delayed() && j.stored(j.call.Step+1)
}

// stored reports whether the queue has this step of the call, or a later one.
func (j *job) stored(step int) bool {
	latest, _ := j.store.Latest(j.ctx, j.call.Function, j.id)
	return latest != nil && latest.Submitted.Equal(j.submitted) && latest.Step >= step
}

// giveBack forgets the job first, since the call may come straight back, and a renewal would undo the delay.
func (j *job) giveBack(after time.Duration) {
	j.jobsMu.Lock()
	delete(j.jobs, j.taken.Sequence)
	j.jobsMu.Unlock()
	j.taken.GiveBack(after)
}

func (j *job) finish() {
	if !j.acknowledged {
		j.taken.Acknowledge()
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.call.Stage.Ended() {
		j.added.calls[j.call.Function]--
	}
	j.jobsMu.Lock()
	defer j.jobsMu.Unlock()
	delete(j.jobs, j.taken.Sequence)
	j.finished = append(j.finished, j.taken.Finished())
}
