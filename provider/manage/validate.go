package manage

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// validate refuses a revision that could not be run, and finds its inherited secrets and its profiles.
func (m *Manager) validate(ctx context.Context, id spec.ID, revision *record.Revision) (err error) {
	if err := m.requireNamespace(ctx, id.Namespace); err != nil {
		return err
	}
	if revision.Inherited, err = m.findSecrets(ctx, id.Namespace, revision.Spec.Secrets); err != nil {
		return err
	}
	if err := m.applyProfiles(ctx, id, revision); err != nil {
		return err
	}
	example := record.Workload{ID: orchestrators.WorkloadID(record.Handle(id) + "-sample"), CallLimit: m.config.CallLimit}
	example.Inputs.Secrets = m.config.Inputs.Mounts(&record.Function{ID: id}, revision)
	example.Inputs.Services = revision.Found.Services
	workload := inputs.WorkloadSpec(id, revision, example)
	if err := m.config.Driver.CheckWorkload(workload); err != nil {
		return err
	}
	login, err := m.config.Inputs.Logins.Login(revision.Spec.Image)
	if err != nil {
		return err
	}
	revision.HasLogin = login != nil && m.config.Store.Functions.Writable(record.Handle(id)) > 1
	return m.dropNeedlessPlatforms(ctx, id, revision, workload)
}

// dropNeedlessPlatforms leaves an image's platforms out if every node can run it anyway, and
// they would do harm: format 1 cannot store them, and an image that ran without them would restart.
func (m *Manager) dropNeedlessPlatforms(ctx context.Context, id spec.ID, revision *record.Revision, workload orchestrators.WorkloadSpec) error {
	functions := m.config.Store.Functions
	current := functions.Cached(record.Handle(id)).Value
	ranWithout := current.Live() && current.Newest().Image.Reference == revision.Image.Reference && len(current.Newest().Image.Platforms) == 0
	if len(workload.Platforms) == 0 || functions.Writable(record.Handle(id)) > 1 && !ranWithout {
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
		if !w.Obsolete() && w.Inputs.Login != "" && f.Revision(w.Revision).Spec.Repository() == revision.Spec.Repository() {
			return m.config.Inputs.RequireLogin(revision)
		}
	}
	return nil
}
