package recorder

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/decide/events"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	// A change waits, so that what comes together is written together, and a wake is over first.
	newsDelay, routineDelay = time.Second, 3 * time.Second
	// After a burst, one function is written this often.
	newsEvery, newsBurst       = 10 * time.Second, 10
	routineEvery, routineBurst = time.Minute, 3
	// All functions together are written this often.
	anyNewsEvery, anyRoutineEvery = 100 * time.Millisecond, 500 * time.Millisecond

	writeTimeout = 5 * time.Second
	// lastWrites may run at once, for lastTimeout, when the provider stops.
	lastWrites, lastTimeout = 8, 2 * time.Second
)

// writer decides what is written next. It belongs to writeWhenDue.
type writer struct {
	*Recorder
	// waiting holds the functions with a change, and obsolete those with a history that outlived them.
	waiting           map[orchestrators.Owner]*function
	obsolete          map[orchestrators.Owner]bool
	newsAt, routineAt time.Time
}

func (r *Recorder) writeWhenDue(ctx context.Context) {
	w := writer{Recorder: r, waiting: map[orchestrators.Owner]*function{}, obsolete: map[orchestrators.Owner]bool{}}
	retry, failing := pace.NewRetry(), false
	for wait := time.Duration(0); r.changedFunctions.Added.Wait(ctx, wait); {
		for _, name := range r.changedFunctions.Take() {
			w.file(orchestrators.Owner(name))
		}
		var owner orchestrators.Owner
		if owner, wait = w.next(time.Now()); wait > 0 {
			continue
		}
		if err := r.write(ctx, owner); err == nil {
			failing = false
			retry.Reset()
		} else if !errors.Is(err, orchestrators.ErrConflict) {
			if !failing && ctx.Err() == nil {
				r.logger.Warn("cannot store events; will keep trying", "function", owner, "error", err)
			}
			failing = true
			pace.Sleep(ctx, retry.NextBackOff())
		}
		w.file(owner)
	}
}

// file puts a function among those that wait, among those that are obsolete, or in neither.
func (w *writer) file(owner orchestrators.Owner) {
	delete(w.waiting, owner)
	delete(w.obsolete, owner)
	if pending := w.review(owner); pending != nil {
		w.waiting[owner] = pending
	} else if f := w.store.Functions.Cached(string(owner)); !f.Value.Live() && f.Err == nil && w.store.Events.Cached(string(owner)).Version != 0 {
		w.obsolete[owner] = true
	}
}

// review returns a live function if its history lacks something. Another provider may have written that meanwhile.
func (r *Recorder) review(owner orchestrators.Owner) *function {
	r.mu.Lock()
	defer r.mu.Unlock()
	f, stored, now := r.store.Functions.Cached(string(owner)), r.store.Events.Cached(string(owner)), time.Now()
	if !f.Value.Live() {
		delete(r.functions, owner)
		return nil
	}
	pending := r.pending(owner, f.Value.UID)
	pending.noteFailures(f.Value, now)
	_, change := events.Merge(stored.Value, f.Value, pending.batch, now)
	if pending.sent != nil {
		_, unsent := events.Merge(stored.Value, f.Value, pending.sent, now)
		if change = max(change, unsent); unsent == events.Nothing {
			pending.sent = nil
		}
	}
	if tooNew(stored) {
		change = events.Nothing
	}
	if change > pending.change {
		pending.since = now
	}
	if pending.change = change; change != events.Nothing {
		return pending
	}
	pending.batch = &events.Batch{}
	return nil
}

// tooNew reports whether a history is a later release's, and must be left alone. A damaged one is started afresh.
func tooNew(stored store.Entry[record.Events]) bool {
	return stored.Err != nil && !errors.Is(stored.Err, record.ErrDamaged)
}

// noteFailures gives a time to those that this provider is there to see.
func (pending *function) noteFailures(f *record.Function, now time.Time) {
	if before := pending.record; before != nil && before != f {
		for _, r := range f.Revisions {
			if known := before.Revision(r.Number); r.Failure != "" && (known == nil || known.Failure == "") {
				pending.batch.Failed(r.Number, now)
			}
		}
	}
	pending.record = f
}

// next returns the function to write now, and charges that write. Otherwise it says how long to wait.
func (w *writer) next(now time.Time) (first orchestrators.Owner, wait time.Duration) {
	for owner := range w.obsolete {
		return owner, 0
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	wait = pace.Forever
	var chosen *function
	for owner, pending := range w.waiting {
		left := w.dueIn(pending, now)
		if wait = min(wait, left); left <= 0 && (chosen == nil || pending.goesBefore(chosen)) {
			first, chosen = owner, pending
		}
	}
	if chosen == nil {
		return "", wait
	}
	if w.newsAt = now.Add(anyNewsEvery); chosen.change == events.Routine {
		w.routineAt = now.Add(anyRoutineEvery)
	}
	return first, 0
}

func (pending *function) goesBefore(other *function) bool {
	return pending.change > other.change || pending.change == other.change && pending.since.Before(other.since)
}

func (w *writer) dueIn(pending *function, now time.Time) time.Duration {
	waited := now.Sub(pending.since)
	left := max(newsDelay-waited, w.newsAt.Sub(now), untilAllowed(pending.limit(), now))
	if pending.change == events.Routine {
		left = max(left, routineDelay-waited, w.routineAt.Sub(now))
	}
	if pending.reading > 0 {
		left = max(left, readTimeout-waited)
	}
	return left
}

func (pending *function) limit() *rate.Limiter {
	if pending.change == events.News {
		return pending.news
	}
	return pending.routine
}

func untilAllowed(limit *rate.Limiter, now time.Time) time.Duration {
	return time.Duration((1 - limit.TokensAt(now)) / float64(limit.Limit()) * float64(time.Second))
}

// write stores a function's batch, or deletes the history of one that is gone.
func (r *Recorder) write(ctx context.Context, owner orchestrators.Owner) (err error) {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	name := string(owner)
	stored, f := r.store.Events.Cached(name), r.store.Functions.Cached(name)
	// A history is given up only on the word of a function's record that was read after it.
	if !f.Value.Live() || stored.Value != nil && stored.Value.UID != f.Value.UID {
		if f, err = r.store.Functions.Read(ctx, name); err != nil || f.Err != nil {
			return err
		}
	}
	if !f.Value.Live() {
		if stored.Version == 0 {
			return nil
		}
		return r.store.Events.Swap(ctx, name, stored.Version, nil)
	}

	r.mu.Lock()
	pending := r.pending(owner, f.Value.UID)
	pending.noteFailures(f.Value, time.Now())
	if pending.sent == nil {
		pending.sent, pending.batch = pending.batch, &events.Batch{}
		pending.sent.ID = rand.Text()[:8]
	}
	batch := pending.sent
	r.mu.Unlock()

	if next, change := events.Merge(stored.Value, f.Value, batch, time.Now()); change != events.Nothing && !tooNew(stored) {
		if err = events.Fit(next, orchestrators.MaxRecordBytes); err == nil {
			err = r.store.Events.Swap(ctx, name, stored.Version, next)
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if pending.since = time.Now(); errors.Is(err, orchestrators.ErrConflict) {
		pending.since = pending.since.Add(-routineDelay)
	} else if err == nil {
		pending.limit().Reserve()
		pending.sent = nil
	}
	return err
}

// writeAll writes what is waiting, at once and without the bounds on the rate.
func (r *Recorder) writeAll(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, lastTimeout)
	defer cancel()
	var writes errgroup.Group
	writes.SetLimit(lastWrites)
	for _, f := range r.store.Functions.All() {
		if !f.Value.Live() {
			continue
		}
		writes.Go(func() error {
			owner := record.Owner(f.Value.ID)
			for ctx.Err() == nil && r.review(owner) != nil {
				if err := r.write(ctx, owner); err != nil && !errors.Is(err, orchestrators.ErrConflict) {
					return err
				}
			}
			return ctx.Err()
		})
	}
	if err := writes.Wait(); err != nil {
		r.logger.Warn("the last events were not stored", "error", err)
	}
}
