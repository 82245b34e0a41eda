// Package sweep removes the secret values that no record names.
package sweep

import (
	"context"
	"errors"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	interval = time.Minute
	spacing  = 250 * time.Millisecond
	timeout  = 10 * time.Second
	// strayGrace outlasts the gap between storing a value and the record that names it.
	strayGrace = 16 * time.Second
	// orphanAge is far longer than the time between copying a workload's secrets and making it.
	orphanAge = 10 * time.Minute
)

// Sweeper looks for unused values whenever a secret changes, and every minute.
type Sweeper struct {
	secrets orchestrators.Secrets
	store   *store.Store
	logger  hclog.Logger
	changed *pace.Set[string]
	// removableAt is when each stored value may go if nothing names it. One that has been named may go at once.
	removableAt map[orchestrators.SecretID]time.Time
}

// New starts nothing.
func New(secrets orchestrators.Secrets, records *store.Store, logger hclog.Logger) *Sweeper {
	return &Sweeper{secrets: secrets, store: records, logger: logger, changed: records.Secrets.Subscribe()}
}

// Soon says that a workload which mounted secrets has gone.
func (s *Sweeper) Soon() { s.changed.Added.Raise() }

// Run sweeps until ctx ends.
func (s *Sweeper) Run(ctx context.Context) {
	for wait := time.Duration(0); s.changed.Added.Wait(ctx, wait); pace.Sleep(ctx, spacing) {
		s.changed.Take()
		sweepCtx, cancel := context.WithTimeout(ctx, timeout)
		pending, err := s.sweep(sweepCtx)
		cancel()
		if err != nil {
			s.logger.Debug("cannot remove unused secret values", "error", err)
		}
		if wait = interval; pending || err != nil {
			wait = 2 * time.Second
		}
	}
}

// sweep reports whether an unused value is left for later.
func (s *Sweeper) sweep(ctx context.Context) (pending bool, err error) {
	if err := s.secrets.RemoveOrphanCopies(ctx, time.Now().Add(-orphanAge)); err != nil {
		return false, err
	}
	stored, err := s.secrets.ListSecrets(ctx)
	if err != nil {
		return false, err
	}
	named, complete := s.namedValues()
	if !complete {
		return false, nil
	}
	now, removableAt := time.Now(), map[orchestrators.SecretID]time.Time{}
	var due []orchestrators.SecretID
	for _, id := range stored {
		at, seen := s.removableAt[id]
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
		removableAt[id] = at
	}
	s.removableAt = removableAt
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
			err = errors.Join(err, s.secrets.RemoveSecret(ctx, id))
		}
	}
	return pending, err
}

// namedValues returns the values that records name. It is not complete if one of them cannot be opened.
func (s *Sweeper) namedValues() (named map[orchestrators.SecretID]bool, complete bool) {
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
