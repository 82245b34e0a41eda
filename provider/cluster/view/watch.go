package view

import (
	"context"
	"errors"
	"maps"
	"slices"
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

// Run keeps the view current until ctx ends. While the orchestrator is away the view stays as it was.
func (v *View) Run(ctx context.Context) {
	var parts sync.WaitGroup
	parts.Go(func() { v.dirtyOwners.serve(ctx, v.readOwners) })
	parts.Go(func() { v.dirtyRecords.serve(ctx, v.config.Store.Refresh) })
	parts.Go(func() { v.dirtyAll.serve(ctx, v.resync) })
	parts.Go(func() {
		for pace.Sleep(ctx, resyncInterval) {
			v.dirtyAll.add(struct{}{})
		}
	})
	v.watch(ctx)
	parts.Wait()
}

func (v *View) watch(ctx context.Context) {
	retry, lost := pace.NewRetry(), false
	for {
		var established sync.Once
		err := v.config.Driver.Watch(ctx, func(hint orchestrators.Hint) {
			established.Do(func() {
				if lost {
					v.config.Logger.Info("the orchestrator is back")
				}
				lost = false
				retry.Reset()
				v.inTouchSince.Store(new(time.Now()))
			})
			v.takeHint(hint)
		})
		if ctx.Err() == nil && !lost {
			v.config.Logger.Warn("lost the orchestrator; serving from memory until it is back", "error", err)
		}
		lost = true
		if !pace.Sleep(ctx, retry.NextBackOff()) {
			return
		}
	}
}

func (v *View) takeHint(hint orchestrators.Hint) {
	switch {
	case hint.Everything:
		v.dirtyAll.add(struct{}{})
	case hint.Owner != "":
		v.dirtyOwners.add(hint.Owner)
	case !v.config.Store.Has(hint.Record, hint.Version):
		v.dirtyRecords.add(hint.Record)
	}
}

func (v *View) readOwners(ctx context.Context, owners ...orchestrators.Owner) error {
	if len(owners) > maxBatch {
		owners = nil
	}
	began := time.Now()
	err := v.Read(ctx, owners...)
	// Resting as long as the read took leaves the orchestrator time to start what we wait for.
	pace.Sleep(ctx, min(time.Since(began), 100*time.Millisecond))
	return err
}

func (v *View) resync(ctx context.Context, _ ...struct{}) error {
	err := errors.Join(v.config.Store.Sync(ctx), v.Read(ctx))
	if err != nil && ctx.Err() == nil {
		v.config.Logger.Debug("cannot read the cluster", "error", err)
	}
	return err
}

// dirtySet is what must be read again. Adding never blocks.
type dirtySet[K comparable] struct {
	signal pace.Signal
	mu     sync.Mutex
	keys   map[K]struct{}
}

func newDirtySet[K comparable]() *dirtySet[K] {
	return &dirtySet[K]{signal: pace.NewSignal(), keys: map[K]struct{}{}}
}

func (d *dirtySet[K]) add(keys ...K) {
	d.mu.Lock()
	for _, key := range keys {
		d.keys[key] = struct{}{}
	}
	d.mu.Unlock()
	d.signal.Raise()
}

// serve reads what is dirty, in batches, and keeps what it could not read for another try.
func (d *dirtySet[K]) serve(ctx context.Context, read func(context.Context, ...K) error) {
	retry := pace.NewRetry()
	for d.signal.Wait(ctx, pace.Forever) {
		d.mu.Lock()
		keys := slices.Collect(maps.Keys(d.keys))
		clear(d.keys)
		d.mu.Unlock()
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
		d.add(keys...)
		pace.Sleep(ctx, retry.NextBackOff())
	}
}
