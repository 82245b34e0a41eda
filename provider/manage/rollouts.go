package manage

import (
	"context"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Promote ends the canary step or the window that a function's rollout is in. It returns the revision.
func (m *Manager) Promote(ctx context.Context, id spec.ID) (revision int, err error) {
	return m.steer(ctx, id, func(f *record.Function) error {
		switch {
		case !f.OnTrial():
			return orchestrators.Errorf(orchestrators.ErrConflict, "the rollout of %s is past its steps and its window: there is nothing to promote", id)
		case f.Rollout.Trial.Since.IsZero():
			return orchestrators.Errorf(orchestrators.ErrConflict, "the new replicas of %s are not available yet: promote it once they are", id)
		}
		f.Promote(time.Now().UTC())
		return nil
	})
}

// Abort gives up a function's rollout, and goes back to what served before. It returns the revision that it gave up.
func (m *Manager) Abort(ctx context.Context, id spec.ID) (revision int, err error) {
	return m.steer(ctx, id, func(f *record.Function) error {
		if f.Serving == "" {
			return orchestrators.Errorf(orchestrators.ErrConflict, "%s has no revision to go back to: deploy another, or remove it", id)
		}
		f.Rollout.Aborted = true
		return nil
	})
}

// steer changes a rollout that is under way.
func (m *Manager) steer(ctx context.Context, id spec.ID, change func(*record.Function) error) (revision int, err error) {
	err = m.changeLive(ctx, id, func(current *record.Function) (*record.Function, error) {
		switch current.Phase() {
		case record.Accepted:
			return nil, orchestrators.Errorf(orchestrators.ErrConflict, "the rollout of %s is just starting: try again", id)
		case record.Complete:
			return nil, orchestrators.Errorf(orchestrators.ErrConflict, "the rollout of %s is complete: to go back, use rollout undo", id)
		case record.Failed:
			if !current.OnTrial() || current.Serving == "" {
				return nil, orchestrators.Errorf(orchestrators.ErrConflict, "the rollout of %s has already failed: %s", id, current.Failure())
			}
		}
		next := current.Clone()
		revision = next.TargetRevision().Number
		return next, change(next)
	})
	return revision, err
}
