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
	if err := profiles.CheckNodeAllowed(revision.Spec.Constraints, revision.Found); err != nil {
		return err
	}
	// This also brings the function's own record up to date.
	if err := inputs.CheckVolumesUnclaimed(ctx, m.config.Store, id, revision.Writes()); err != nil {
		return err
	}
	return checkDataStays(m.config.Store.Functions.Cached(record.Handle(id)).Value, revision)
}

// checkDataStays refuses to take a function from its files to another node's volume of the same name.
func checkDataStays(current *record.Function, next *record.Revision) error {
	if !current.Live() || current.ServingRevision() == 0 {
		return nil
	}
	serving := current.InForce()
	from, to := serving.Found.Node, next.Found.Node
	if volume := next.Writes().Clash(serving.Writes()); volume != "" && from != "" && !strings.EqualFold(from, to) {
		return orchestrators.Invalid("the volume %s is on %s, and this revision would not run there: to move it, remove the function, copy the files, and deploy it again", volume, from)
	}
	return nil
}
