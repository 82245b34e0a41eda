package swarm

import (
	"maps"
	"slices"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// fitCPULimit works around the engine, which refuses a limit above its node's cores,
// though the scheduler ignores limits. It lowers the limit to the cores of the largest
// node, where that takes nothing away, and keeps replicas off nodes with fewer.
func (nodes nodesByID) fitCPULimit(spec orchestrators.WorkloadSpec) orchestrators.WorkloadSpec {
	milliCPU := func(node swarm.Node) int64 { return node.Description.Resources.NanoCPUs / 1e6 }
	matching := nodes.matching(placement(spec))
	var most int64
	for _, node := range matching {
		if isSchedulable(node) {
			most = max(most, milliCPU(node))
		}
	}
	if most == 0 || most < spec.Requests.MilliCPU {
		return spec // no node has room, and Room says so
	}
	spec.Limits.MilliCPU = min(spec.Limits.MilliCPU, most)
	spec.Constraints = slices.Clone(spec.Constraints)
	for _, id := range slices.Sorted(maps.Keys(matching)) {
		if milliCPU(matching[id]) < spec.Limits.MilliCPU {
			spec.Constraints = append(spec.Constraints, orchestrators.Constraint{Field: orchestrators.NodeID, Operator: orchestrators.NotEqual, Value: id})
		}
	}
	return spec
}
