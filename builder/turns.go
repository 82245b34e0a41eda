package builder

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"
)

// turns bounds the builds at once. Each wait ends with errBusy at its deadline.
type turns struct {
	slots *semaphore.Weighted
	// sources holds, for each source that a request has, a channel that is closed when it is done.
	sources sync.Map
}

func newTurns(slots int) *turns { return &turns{slots: semaphore.NewWeighted(int64(slots))} }

func (t *turns) takeSlot(ctx context.Context, deadline time.Time) (release func(), err error) {
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, errBusy)
	defer cancel()
	if !t.slots.TryAcquire(1) && t.slots.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	return func() { t.slots.Release(1) }, nil
}

func (t *turns) takeSource(ctx context.Context, deadline time.Time, name string) (release func(), err error) {
	ctx, cancel := context.WithDeadlineCause(ctx, deadline, errBusy)
	defer cancel()
	done := make(chan struct{})
	for {
		other, taken := t.sources.LoadOrStore(name, done)
		if !taken {
			return func() { t.sources.Delete(name); close(done) }, nil
		}
		select {
		case <-other.(chan struct{}):
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
	}
}
