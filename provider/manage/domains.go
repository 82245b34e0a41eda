package manage

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// changeToEarlier is changeLive for an undo. The earlier revision's domains are claimed first, as another function may have them by now.
func (m *Manager) changeToEarlier(ctx context.Context, id spec.ID, to int, edit func(current *record.Function, earlier *record.Revision) (*record.Function, error)) error {
	var claimed *record.Revision
	err := m.changeLive(ctx, id, func(current *record.Function) (_ *record.Function, err error) {
		claimed, err = current.UndoTarget(to)
		return current, err
	})
	if err != nil {
		return err
	}
	return m.config.Domains.Claim(ctx, id, claimed.Spec, func() error {
		return m.changeLive(ctx, id, func(current *record.Function) (*record.Function, error) {
			earlier, err := current.UndoTarget(to)
			switch {
			case err != nil:
				return nil, err
			case !earlier.Spec.Sent.Equal(claimed.Spec.Sent):
				return nil, orchestrators.Errorf(orchestrators.ErrConflict, "%s was changed just now: look at its history, and undo again", id)
			}
			return edit(current, earlier)
		})
	})
}
