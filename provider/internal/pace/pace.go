// Package pace holds the waits that the provider's loops share. Each ends with its context.
package pace

import (
	"context"
	"math"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// Forever is a wait that only a signal or the context ends.
const Forever = time.Duration(math.MaxInt64)

// Signal wakes one loop. Raising it many times while the loop is busy wakes it once.
type Signal chan struct{}

// NewSignal returns a signal that is not raised.
func NewSignal() Signal { return make(Signal, 1) }

// Raise never blocks.
func (s Signal) Raise() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// Wait waits for the signal, at most for limit. It reports false once ctx has ended.
func (s Signal) Wait(ctx context.Context, limit time.Duration) bool {
	// No timer is made that is already due: under synctest, two of those at once crash the race detector.
	if limit <= 0 {
		select {
		case <-s:
		default:
		}
		return ctx.Err() == nil
	}
	var timeout <-chan time.Time
	if limit != Forever {
		timeout = time.After(limit)
	}
	select {
	case <-ctx.Done():
	case <-s:
	case <-timeout:
	}
	return ctx.Err() == nil
}

// Sleep waits for d. It reports false once ctx has ended.
func Sleep(ctx context.Context, d time.Duration) bool { return Signal(nil).Wait(ctx, d) }

// UntilNext returns the time to the next multiple of period. Loops that wait
// for it all wake together, which keeps an idle process asleep for longer.
func UntilNext(period time.Duration) time.Duration {
	now := time.Now()
	return now.Truncate(period).Add(period).Sub(now)
}

// NewRetry returns the back-off for requests to the orchestrator.
func NewRetry() *backoff.ExponentialBackOff {
	retry := backoff.NewExponentialBackOff()
	retry.InitialInterval, retry.MaxInterval, retry.Multiplier = 20*time.Millisecond, 2*time.Second, 2
	retry.Reset()
	return retry
}
