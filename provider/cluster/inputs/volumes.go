package inputs

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// CheckVolumesUnclaimed returns ErrInvalid if another function writes, or is about to, to a volume that takes only one of them.
func CheckVolumesUnclaimed(ctx context.Context, records *store.Store, id spec.ID, writes record.Writes) error {
	if len(writes) == 0 {
		return nil
	}
	if err := records.Sync(ctx); err != nil {
		return err
	}
	for _, e := range records.Functions.All() {
		if e.Err != nil {
			return orchestrators.Errorf(orchestrators.ErrUnavailable, "a function's record cannot be opened, and it may write to the same volume: the provider's log names it")
		}
		if !e.Value.Live() || e.Value.ID == id {
			continue
		}
		for _, revision := range e.Value.CurrentRevisions() {
			if volume := writes.Clash(revision.Writes()); volume != "" {
				return orchestrators.Invalid("the volume %s takes one writer, and %s is that one: remove it first, or mount the volume readOnly or shared", volume, nameTo(id, e.Value.ID))
			}
		}
	}
	return nil
}

// CheckVolumesFree comes before a workload is made, and also fails while another function's last writer is stopping.
//
// A workload's entry is stored before this is called and outlives its replicas. So of two
// that clash, at least one sees the other, even if both deploys were accepted at the same moment.
func CheckVolumesFree(ctx context.Context, records *store.Store, id spec.ID, writes record.Writes) error {
	if err := CheckVolumesUnclaimed(ctx, records, id, writes); err != nil || len(writes) == 0 {
		return err
	}
	for _, e := range records.Functions.All() {
		if e.Value == nil || e.Value.ID == id {
			continue
		}
		for _, w := range e.Value.Workloads {
			if volume := writes.Clash(w.Writes); volume != "" {
				return orchestrators.Errorf(orchestrators.ErrUnavailable, "the volume %s is in use until the old replica of %s has stopped", volume, nameTo(id, e.Value.ID))
			}
		}
	}
	return nil
}

// nameTo names another function to the team of the first, whose tokens may not see other namespaces.
func nameTo(asker, other spec.ID) string {
	if other.Namespace != asker.Namespace {
		return "a function of another namespace"
	}
	return "the function " + other.String()
}
