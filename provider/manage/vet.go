package manage

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// vet refuses a revision that could not be run, and finds its inherited secrets.
func (m *Manager) vet(ctx context.Context, id spec.ID, revision *record.Revision) (err error) {
	if err := m.requireNamespace(ctx, id.Namespace); err != nil {
		return err
	}
	if revision.Inherited, err = m.findSecrets(ctx, id.Namespace, revision.Spec.Secrets); err != nil {
		return err
	}
	example := record.Workload{ID: orchestrators.WorkloadID(record.Handle(id) + "-sample"), CallLimit: m.config.CallLimit}
	example.Inputs.Secrets = m.config.Inputs.Mounts(&record.Function{ID: id}, revision)
	workload := inputs.WorkloadSpec(id, revision, example)
	if err := m.config.Driver.CheckWorkload(workload); err != nil {
		return err
	}
	return m.dropNeedlessPlatforms(ctx, id, revision, workload)
}

// dropNeedlessPlatforms lets a deploy through in an upgrade from format 1, which
// cannot store an image's platforms, if every node can run the image anyway.
func (m *Manager) dropNeedlessPlatforms(ctx context.Context, id spec.ID, revision *record.Revision, workload orchestrators.WorkloadSpec) error {
	if len(workload.Platforms) == 0 || m.config.Store.Functions.Writable(record.Handle(id)) > 1 {
		return nil
	}
	able, err := m.config.Driver.Room(ctx, workload)
	if err != nil {
		return err
	}
	workload.Platforms = nil
	all, err := m.config.Driver.Room(ctx, workload)
	if err == nil && len(able) == len(all) {
		revision.Image.Platforms = nil
	}
	return err
}

// lostLogin says so if the function pulls the revision's repository with a login that this provider lacks.
func (m *Manager) lostLogin(f *record.Function, revision *record.Revision) error {
	for _, w := range f.Workloads {
		if !w.Dismissed() && w.Inputs.Login != "" && f.Revision(w.Revision).Spec.Repository() == revision.Spec.Repository() {
			return m.config.Inputs.RequireLogin(revision)
		}
	}
	return nil
}
