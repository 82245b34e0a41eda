package control

import (
	"context"
	"errors"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	sweepInterval = time.Minute
	sweepSpacing  = 250 * time.Millisecond
	// strayGrace outlasts the gap between storing a value and the record that names it.
	strayGrace = 4 * writeTimeout
	// orphanAge is far longer than the time between copying a workload's secrets and making it.
	orphanAge = 10 * time.Minute
)

// sweeper removes the secret values that no record names.
type sweeper struct {
	*Control
	// doomedAt is when each stored value may go if nothing names it. One that has been named may go at once.
	doomedAt map[orchestrators.SecretID]time.Time
}

func (c *Control) sweepSecrets(ctx context.Context) {
	s := sweeper{Control: c}
	for wait := time.Duration(0); c.sweepDue.Wait(ctx, wait); pace.Sleep(ctx, sweepSpacing) {
		passCtx, cancel := context.WithTimeout(ctx, passTimeout)
		pending, err := s.sweep(passCtx)
		cancel()
		if err != nil {
			c.config.Logger.Debug("cannot remove unused secret values", "error", err)
		}
		if wait = sweepInterval; pending || err != nil {
			wait = 2 * time.Second
		}
	}
}

// sweep reports whether an unused value is left for later.
func (s *sweeper) sweep(ctx context.Context) (pending bool, err error) {
	if err := s.config.Driver.RemoveOrphanCopies(ctx, time.Now().Add(-orphanAge)); err != nil {
		return false, err
	}
	stored, err := s.config.Driver.ListSecrets(ctx)
	if err != nil {
		return false, err
	}
	named, complete := s.namedValues()
	if !complete {
		return false, nil
	}
	now, doomedAt := time.Now(), map[orchestrators.SecretID]time.Time{}
	var due []orchestrators.SecretID
	for _, id := range stored {
		at, seen := s.doomedAt[id]
		switch {
		case named[id]:
			at = now
		case !seen:
			at, pending = now.Add(strayGrace), true
		case now.Before(at):
			pending = true
		default:
			due = append(due, id)
		}
		doomedAt[id] = at
	}
	s.doomedAt = doomedAt
	if len(due) == 0 {
		return pending, nil
	}

	// A removal cannot be undone, so it never rests on the copy in memory.
	if err := s.store.Sync(ctx); err != nil {
		return true, err
	}
	named, complete = s.namedValues()
	for _, id := range due {
		if complete && !named[id] {
			err = errors.Join(err, s.config.Driver.RemoveSecret(ctx, id))
		}
	}
	return pending, err
}

// namedValues returns the values that records name. It is not complete if one of them cannot be opened.
func (s *sweeper) namedValues() (named map[orchestrators.SecretID]bool, complete bool) {
	named = map[orchestrators.SecretID]bool{}
	for _, e := range s.store.Secrets.All() {
		if e.Err != nil {
			return nil, false
		}
		named[e.Value.Value] = true
	}
	for _, e := range s.store.Functions.All() {
		if e.Err != nil {
			return nil, false
		}
		for _, w := range e.Value.Workloads {
			for _, mount := range w.Inputs.Secrets {
				named[mount.ID] = true
			}
		}
	}
	return named, true
}
