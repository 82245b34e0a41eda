package manage

import (
	"context"
	"strings"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/profiles"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// applyProfiles gives a revision the profiles that it names, as the file has them
// now. That holds for an undo too, or it would bring back what the operator has withdrawn.
func (m *Manager) applyProfiles(ctx context.Context, id spec.ID, revision *record.Revision) (err error) {
	if predatesProfiles := revision.UndoOf != 0 && revision.Spec.Profile == nil; predatesProfiles {
		return nil
	}
	if revision.Spec, err = m.config.Profiles.Apply(id.Namespace, revision.Spec); err != nil || revision.Spec.Profile == nil {
		return err
	}
	if revision.Found, err = profiles.Find(ctx, m.config.Driver, revision.Spec.Profile); err != nil {
		return err
	}
	for _, c := range revision.Spec.Constraints {
		if node := revision.Found.Node; node != "" && rulesOut(c, node) {
			return orchestrators.Invalid("constraints: %q rules out %s, which has the volume of %s: remove it", c.Text, node, revision.Spec.Profile)
		}
	}
	return inputs.CheckVolumesUnclaimed(ctx, m.config.Store, id, revision.Writes())
}

func rulesOut(c orchestrators.Constraint, node string) bool {
	named := strings.EqualFold(c.Value, node)
	return c.Field == orchestrators.NodeName && (c.Operator == orchestrators.Equal && !named || c.Operator == orchestrators.NotEqual && named)
}
