package swarm

import (
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// The kinds of generic resource that the vendors' container runtimes are set up to read.
const (
	nvidiaKind = "NVIDIA-GPU"
	amdKind    = "AMD_GPU"
)

func genericResources(gpus orchestrators.GPUs) []swarm.GenericResource {
	var resources []swarm.GenericResource
	for _, wanted := range []swarm.DiscreteGenericResource{{Kind: nvidiaKind, Value: gpus.Nvidia}, {Kind: amdKind, Value: gpus.AMD}} {
		if wanted.Value > 0 {
			resources = append(resources, swarm.GenericResource{DiscreteResourceSpec: &wanted})
		}
	}
	return resources
}

// gpusOf counts those of a node or a task. A node may give a number, or name each one.
func gpusOf(resources []swarm.GenericResource) orchestrators.GPUs {
	counts := map[string]int64{}
	for _, resource := range resources {
		if named := resource.NamedResourceSpec; named != nil {
			counts[named.Kind]++
		} else if counted := resource.DiscreteResourceSpec; counted != nil {
			counts[counted.Kind] += counted.Value
		}
	}
	return orchestrators.GPUs{Nvidia: counts[nvidiaKind], AMD: counts[amdKind]}
}
