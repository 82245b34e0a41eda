package async

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// workerLinger is how long a worker outlasts its lane's last call.
	workerLinger = 30 * time.Second
	// pause is the wait before what has failed is tried again.
	pause = 200 * time.Millisecond
	// smallTake is the bytes that a worker asks for while it waits for calls. Its multiples by
	// four are a little above powers of two, so that a body of 8 MiB fits with its headers.
	smallTake = 36 << 10

	callbackConcurrency = 100
	// maxDelayed is how many of a lane's delayed calls the server times. Those behind them wait longer.
	maxDelayed = 20_000
)

// A worker takes one lane's calls for this provider, and runs a job for each.
type worker struct {
	*Queue
	lane storage.Lane
	// neededAt is when the lane last had a call. The queue's lock guards it.
	neededAt time.Time

	// Each lane has its own accounts, so one whose calls are stuck leaves room for the others.
	// replyMemory is for calls that hold memory already, and can end only if they get more.
	callMemory, replyMemory budget.Account

	opening sync.Mutex
	// concurrency is what the lane was opened with, or 0.
	concurrency atomic.Int64
	// missingAt is when the function was last found not to exist.
	missingAt atomic.Pointer[time.Time]

	jobsMu   sync.Mutex
	jobs     map[uint64]*job // by sequence number
	finished []storage.Finished
}

// workerOf returns the lane's worker, which it starts unless the provider is stopping.
func (q *Queue) workerOf(lane storage.Lane) *worker {
	q.mu.Lock()
	defer q.mu.Unlock()
	w := q.workers[lane]
	if w == nil {
		w = &worker{Queue: q, lane: lane, jobs: map[uint64]*job{}}
		w.replyMemory.Overflow = &q.overflowMemory
		if q.taking.Err() == nil {
			q.workers[lane] = w
			q.working.Go(w.run)
		}
	}
	w.neededAt = time.Now()
	return w
}

// run returns when the worker has retired or been stopped, and its jobs have ended.
func (w *worker) run() {
	var jobs sync.WaitGroup
	upkeep, end := context.WithCancel(context.Background())
	var keeper sync.WaitGroup
	keeper.Go(func() { w.keepUp(upkeep) })

	w.keepTaking(func(taken *storage.Taken) {
		if j := w.newJob(taken); j != nil {
			jobs.Go(j.run)
		}
	})
	jobs.Wait()
	end()
	keeper.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.workers[w.lane] == w {
		delete(w.workers, w.lane)
	}
}

// keepTaking asks for calls only when there is memory for them. It waits for small
// ones, and holds memory only for a moment, when the next call is larger.
func (w *worker) keepTaking(start func(*storage.Taken)) {
	reader, err := w.store.NewReader(w.lane)
	if err != nil {
		return
	}
	defer reader.Close()
	claim := w.config.Budget.Claim(&w.callMemory)
	for bytes := smallTake; w.taking.Err() == nil && !w.retire(); {
		if w.Problem() != nil || w.heldBack() || w.open(w.taking) != nil || claim.Await(w.taking, Copies*bytes) != nil {
			pace.Sleep(w.taking, pause)
			continue
		}
		waits := bytes == smallTake
		if waits {
			claim.Reset(&w.callMemory, 0) // or many idle lanes would use up the budget
		}
		count, err := reader.Take(w.taking, bytes, waits, start)
		claim.Reset(&w.callMemory, 0)
		switch {
		case errors.Is(err, storage.ErrTooLarge):
			bytes *= 4
		case err != nil:
			w.concurrency.Store(0)
			pace.Sleep(w.taking, pause)
		case count == 0:
			bytes = smallTake
		}
	}
}

func (w *worker) retire() bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.jobsMu.Lock()
	defer w.jobsMu.Unlock()
	idle := len(w.jobs) == 0 && time.Since(w.neededAt) > workerLinger
	if idle {
		delete(w.workers, w.lane)
	}
	return idle
}

// heldBack keeps a function whose callbacks are behind from adding more replies. It starts at a
// size that only replies can bring, since a queue that is full of requests has to drain.
func (w *worker) heldBack() bool {
	survey := w.lastSurvey()
	return w.lane.Stage == storage.Deliver && survey.Bytes > 2*w.config.Storage.MaxBytes && survey.functions[w.lane.Function].Callbacks > 0
}

// open gives the lane a consumer with the concurrency that applies now.
func (w *worker) open(ctx context.Context) error {
	w.opening.Lock()
	defer w.opening.Unlock()
	concurrency := callbackConcurrency
	if w.lane.Stage.Delayed() {
		concurrency = maxDelayed
	} else if w.lane.Stage == storage.Deliver {
		settings, err := w.settings(ctx, time.Now().Add(-time.Second))
		if orchestrators.IgnoreNotFound(err) != nil {
			return err
		}
		concurrency = settings.Concurrency
	}
	if w.concurrency.Load() == int64(concurrency) {
		return nil
	}
	err := w.store.Open(ctx, w.lane, concurrency)
	if err == nil {
		w.concurrency.Store(int64(concurrency))
	}
	return err
}

// settings returns the function's, or the defaults and an error. Having been missing after
// that time is taken as final, so that a backlog does not ask the orchestrator for each call.
func (w *worker) settings(ctx context.Context, since time.Time) (spec.Async, error) {
	if at := w.missingAt.Load(); at != nil && at.After(since) {
		return spec.DefaultAsync, orchestrators.ErrNotFound
	}
	asked := time.Now()
	settings, err := w.config.Find(ctx, w.lane.Function)
	if errors.Is(err, orchestrators.ErrNotFound) {
		w.missingAt.Store(&asked)
		return spec.DefaultAsync, err
	}
	w.missingAt.Store(nil)
	return settings, err
}

// keepUp renews the jobs' leases and trims what they have finished, until ctx ends.
func (w *worker) keepUp(ctx context.Context) {
	trimmer := w.store.NewTrimmer(w.lane)
	for last := false; !last; {
		last = !pace.Sleep(ctx, pace.UntilNext(time.Second))
		w.jobsMu.Lock()
		var due []*job
		for _, j := range w.jobs {
			if time.Since(j.renewedAt) > storage.Lease/5 {
				j.renewedAt, due = time.Now(), append(due, j)
			}
		}
		finished := w.finished
		w.finished = nil
		w.jobsMu.Unlock()

		for _, j := range due {
			j.taken.Renew()
		}
		trimming, cancel := context.WithTimeout(context.Background(), storage.Lease/5)
		if err := trimmer.Trim(trimming, finished, last); err != nil {
			w.config.Logger.Debug("finished calls stay in the queue for now", "function", w.lane.Function.String(), "error", err)
		}
		cancel()
	}
}
