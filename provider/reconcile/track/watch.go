package track

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	// resyncInterval bounds the harm of a hint that never came.
	resyncInterval = time.Minute
	readTimeout    = 20 * time.Second
	// maxBatch is the most owners that are cheaper to name than to read all.
	maxBatch = 64
)

// followHints reads again whatever the orchestrator says may have changed.
func (t *Tracker) followHints(ctx context.Context) {
	var parts sync.WaitGroup
	parts.Go(func() { readStale(ctx, t.staleOwners, t.readOwners) })
	parts.Go(func() { readStale(ctx, t.staleRecords, t.config.Store.Refresh) })
	parts.Go(func() { readStale(ctx, t.staleAll, t.readAll) })
	parts.Go(func() {
		for pace.Sleep(ctx, resyncInterval) {
			t.staleAll.Add(struct{}{})
		}
	})
	t.watch(ctx)
	parts.Wait()
}

func (t *Tracker) watch(ctx context.Context) {
	retry, lost := pace.NewRetry(), false
	for {
		var established sync.Once
		err := t.config.Driver.Watch(ctx, func(hint orchestrators.Hint) {
			established.Do(func() {
				if lost {
					t.config.Logger.Info("the orchestrator is back")
				}
				lost = false
				retry.Reset()
				t.connectedSince.Store(new(time.Now()))
			})
			t.takeHint(hint)
		})
		if ctx.Err() == nil && !lost {
			t.config.Logger.Warn("lost the orchestrator; serving from memory until it is back", "error", err)
		}
		lost = true
		if !pace.Sleep(ctx, retry.NextBackOff()) {
			return
		}
	}
}

func (t *Tracker) takeHint(hint orchestrators.Hint) {
	switch {
	case hint.Everything:
		t.staleAll.Add(struct{}{})
	case hint.Owner != "":
		t.staleOwners.Add(hint.Owner)
	case !t.config.Store.Has(hint.Record, hint.Version):
		t.staleRecords.Add(hint.Record)
	}
}

func (t *Tracker) readOwners(ctx context.Context, owners ...orchestrators.Owner) error {
	if len(owners) > maxBatch {
		owners = nil
	}
	began := time.Now()
	err := t.ReadWorkloads(ctx, owners...)
	// Pausing as long as the read took leaves the orchestrator time to start what we wait for.
	pace.Sleep(ctx, min(time.Since(began), 100*time.Millisecond))
	return err
}

func (t *Tracker) readAll(ctx context.Context, _ ...struct{}) error {
	err := errors.Join(t.config.Store.Sync(ctx), t.ReadWorkloads(ctx))
	if err != nil && ctx.Err() == nil {
		t.config.Logger.Debug("cannot read the cluster", "error", err)
	}
	return err
}

// readStale reads what is in the set, in batches, and keeps what it could not read for another try.
func readStale[K comparable](ctx context.Context, stale *pace.Set[K], read func(context.Context, ...K) error) {
	retry := pace.NewRetry()
	for stale.Added.Wait(ctx, pace.Forever) {
		keys := stale.Take()
		if len(keys) == 0 {
			continue
		}
		readCtx, cancel := context.WithTimeout(ctx, readTimeout)
		err := read(readCtx, keys...)
		cancel()
		if err == nil {
			retry.Reset()
			continue
		}
		stale.Add(keys...)
		pace.Sleep(ctx, retry.NextBackOff())
	}
}
