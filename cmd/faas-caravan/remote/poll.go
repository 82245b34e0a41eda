package remote

import (
	"context"
	"errors"
	"time"
)

const (
	// outagePatience covers a restart of the provider or the gateway.
	outagePatience = time.Minute
	// firstPatience is short, since an address that has never answered is most likely wrong.
	firstPatience = 3 * time.Second
)

// poll calls step until it is done or fails. It sits out an outage, and shows that it does.
func poll(ctx context.Context, interval time.Duration, out *screen, step func() (done bool, err error)) error {
	patience, lastGood := firstPatience, time.Now()
	for {
		done, err := step()
		passing, isOutage := errors.AsType[outage](err)
		if err == nil || passing.answered {
			patience = outagePatience
		}
		switch {
		case done:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err == nil:
			lastGood = time.Now()
		case !isOutage || time.Since(lastGood) > patience:
			return err
		default:
			out.warn("Trying again: " + err.Error())
		}
		select {
		case <-time.After(interval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
