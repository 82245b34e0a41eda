//go:build integration

package nomad

import (
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// The test cluster has no GPU, CSI plugin or second runtime, so the server's word must do.
func TestNomadAcceptsWhatTheClusterCannotRun(t *testing.T) {
	t.Parallel()
	d, spec := connect(t, newInstallation()), functionSpec(t, "grants-aaaaaa")
	spec.Limits.GPUs = orchestrators.GPUs{Nvidia: 1, AMD: 2}
	spec.Grants = orchestrators.Grants{Runtime: "runsc", Volumes: []orchestrators.Volume{
		{Type: orchestrators.CSIVolume, Source: "a", Target: "/a"},
		{Type: orchestrators.CSIVolume, Source: "b", Target: "/b", ReadOnly: true},
		{Type: orchestrators.CSIVolume, Source: "c", Target: "/c", Shared: true},
		{Type: orchestrators.CSIVolume, Source: "d", Target: "/d", Shared: true, ReadOnly: true},
	}}
	verdict, _, err := d.writes.Jobs().Validate(d.job(spec, size{memoryMB: 64, mhz: 1}, 1), writeOptions(t.Context()))
	must.OK(t, err)
	if verdict.Error != "" {
		t.Errorf("Nomad says: %s", verdict.Error)
	}

	spec.Grants.Volumes = nil
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	w := await(t, d, spec.ID, func(w orchestrators.Workload) bool { return w.Unplaced != nil })
	task := must.Value(d.readOwnJob(t.Context(), d.reads, spec.ID)).TaskGroups[0].Tasks[0]
	if want := "ruled out by missing devices on 2 node(s)"; w.Unplaced.Detail != want || task.Config["runtime"] != "runsc" {
		t.Errorf("got %+v and the runtime %v, want %q", w.Unplaced, task.Config["runtime"], want)
	}
	for i, want := range []api.RequestedDevice{{Name: "nvidia/gpu", Count: new(uint64(1))}, {Name: "amd/gpu", Count: new(uint64(2))}} {
		if got := task.Resources.Devices[i]; got.Name != want.Name || *got.Count != *want.Count {
			t.Errorf("Nomad stored %d of %s", *got.Count, got.Name)
		}
	}
}
