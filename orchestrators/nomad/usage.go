package nomad

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Usage implements [orchestrators.Meter]. Nomad has no request for several allocations.
// Asking for one at a time lets a silent node hold only one connection.
func (d *Driver) Usage(ctx context.Context, replicas []orchestrators.Replica) (map[orchestrators.ReplicaID]orchestrators.Usage, error) {
	usage := make(map[orchestrators.ReplicaID]orchestrators.Usage, len(replicas))
	for _, replica := range replicas {
		// Any server can forward it, which spares the leader.
		stats, err := get[allocationStats](ctx, d.stats, "/v1/client/allocation/"+string(replica.ID)+"/stats", &api.QueryOptions{AllowStale: true})
		if answerContains(err, "Unknown allocation") {
			continue
		}
		if err != nil {
			return usage, classify("read an allocation's usage", err)
		}
		if figures, measured := stats.usage(); measured {
			usage[replica.ID] = figures
		}
	}
	return usage, nil
}

type allocationStats struct {
	ResourceUsage struct {
		CpuStats    api.CpuStats
		MemoryStats struct {
			Usage, Cache, MappedFile int64
		}
	}
}

func (s allocationStats) usage() (_ orchestrators.Usage, measured bool) {
	cpu, memory := s.ResourceUsage.CpuStats, s.ResourceUsage.MemoryStats
	// Nomad does not say how much of the cache is inactive. What is mapped stands for the rest.
	inactive := max(0, memory.Cache-memory.MappedFile)
	return orchestrators.Usage{MilliCPU: 10 * cpu.Percent, MemoryBytes: max(0, memory.Usage-inactive)}, memory.Usage > 0 && slices.Contains(cpu.Measured, "Percent")
}

// memoryLimit is that of the one task.
func (a allocation) memoryLimit() int64 {
	if a.AllocatedResources == nil || a.AllocatedResources.Tasks[taskName] == nil {
		return 0
	}
	memory := a.AllocatedResources.Tasks[taskName].Memory
	return max(memory.MemoryMB, memory.MemoryMaxMB) << 20
}
