package view

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/pace"
	"github.com/faas-caravan/faas-caravan/provider/probe"
)

// launches times the first probe of replicas whose network may not be up yet.
type launches struct {
	timer probe.LaunchTimer
	// waiting counts those that wait now, and begun all that ever did.
	waiting, begun atomic.Int64
}

// await waits until the replica can be probed, and returns what learns from the outcome.
func (l *launches) await(ctx context.Context, replica orchestrators.Replica, running pace.Signal) func(probe.Landing) {
	began, number := time.Now(), l.begun.Add(1)
	crowd := l.waiting.Add(1)
	defer l.waiting.Add(-1)

	// Containers that start together slow each other down.
	delay := l.timer.Delay()
	running.Wait(ctx, delay)
	if crowd = max(crowd, l.waiting.Load()); crowd > 1 && time.Since(began) >= delay {
		running.Wait(ctx, delay*time.Duration(crowd-1)/2)
	}
	if crowd > 1 || l.begun.Load() != number || replica.Pulled || ctx.Err() != nil {
		return nil
	}
	waited := time.Since(began)
	return func(landing probe.Landing) { l.timer.Learn(waited, landing) }
}
