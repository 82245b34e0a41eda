package swarm

import (
	"maps"
	"slices"
	"testing"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestCPULimitFitsEveryNodeThatItMayRunOn(t *testing.T) {
	nodes := nodesByID{}
	for id, cores := range map[string]int64{"small": 2, "large": 8} {
		node := swarm.Node{ID: id}
		node.Description.Resources.NanoCPUs, node.Status.State, node.Spec.Availability = cores*1e9, swarm.NodeStateReady, swarm.NodeAvailabilityActive
		nodes[id] = node
	}
	for _, c := range []struct {
		asked, limit int64
		nodes        []string
	}{
		{0, 0, []string{"large", "small"}},
		{2000, 2000, []string{"large", "small"}},
		{2001, 2001, []string{"large"}},
		{64_000, 8000, []string{"large"}},
	} {
		spec := nodes.fitCPULimit(orchestrators.WorkloadSpec{Limits: orchestrators.Resources{MilliCPU: c.asked}})
		if got := slices.Sorted(maps.Keys(nodes.matching(placement(spec)))); spec.Limits.MilliCPU != c.limit || !slices.Equal(got, c.nodes) {
			t.Errorf("%dm: got %dm on %v", c.asked, spec.Limits.MilliCPU, got)
		}
	}
}
