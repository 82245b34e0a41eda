package nomad

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	usageCheck = "usage"
	usageFix   = "on each client, set telemetry { publish_allocation_metrics = true }, which Nomad needs from 1.10.2"
	// firstFiguresWithin is ample at the default collection_interval of a second.
	firstFiguresWithin = 10 * time.Second
)

var errNoFigures = errors.New("the client collects no figures: " + usageFix)

// Usage implements [orchestrators.Meter]. Nomad has no request for several allocations.
// Asking for one at a time lets a silent node hold only one connection.
func (d *Driver) Usage(ctx context.Context, replicas []orchestrators.Replica) (map[orchestrators.ReplicaID]orchestrators.Usage, error) {
	usage := make(map[orchestrators.ReplicaID]orchestrators.Usage, len(replicas))
	var failure error
	for _, replica := range replicas {
		// Any server can forward it, which spares the leader.
		stats, err := get[allocationStats](ctx, d.stats, "/v1/client/allocation/"+string(replica.ID)+"/stats", &api.QueryOptions{AllowStale: true})
		if answerContains(err, "Unknown allocation") {
			continue
		}
		if err != nil {
			if failure = classify("read an allocation's usage", err); ctx.Err() != nil {
				return usage, failure
			}
			continue
		}
		if figures, measured := stats.usage(); measured {
			usage[replica.ID] = figures
		} else if shouldHaveFigures(replica.StartedAt) {
			failure = orchestrators.Errorf(orchestrators.ErrUnavailable, "%w", errNoFigures)
		}
	}
	if len(usage) > 0 {
		return usage, nil
	}
	return nil, failure
}

func shouldHaveFigures(startedAt time.Time) bool {
	return !startedAt.IsZero() && time.Since(startedAt) > firstFiguresWithin
}

// examineUsage tries an allocation on each client, since no other's configuration is in the API.
func (d *Driver) examineUsage(ctx context.Context) orchestrators.Finding {
	const without = "there are no CPU or memory figures, and scale.type=cpu does not scale"
	running, err := get[[]allocation](ctx, d.reads, "/v1/allocations", &api.QueryOptions{Filter: `ClientStatus == "running"`})
	if err != nil {
		return orchestrators.Warning(usageCheck, classify("list allocations", err).Error(), "try again")
	}
	byNode := map[string]orchestrators.Replica{}
	for _, a := range running {
		for _, task := range a.TaskStates {
			if task.State == "running" && shouldHaveFigures(task.StartedAt) {
				byNode[a.NodeName] = orchestrators.Replica{ID: orchestrators.ReplicaID(a.ID), StartedAt: task.StartedAt}
			}
		}
	}
	names := slices.Sorted(maps.Keys(byNode))
	if len(names) == 0 {
		return orchestrators.Warning(usageCheck, "not checked until something has run for "+firstFiguresWithin.String()+"; by default "+without, usageFix)
	}
	failures := make([]error, len(names))
	_ = inParallel(ctx, len(names), func(ctx context.Context, i int) error {
		_, failures[i] = d.Usage(ctx, []orchestrators.Replica{byNode[names[i]]})
		return nil
	})
	var lacking []string
	for i, err := range failures {
		if errors.Is(err, errNoFigures) {
			lacking = append(lacking, names[i])
		} else if err != nil {
			return orchestrators.Warning(usageCheck, names[i]+": "+err.Error(), "check that the servers reach that client")
		}
	}
	if len(lacking) > 0 {
		return orchestrators.Warning(usageCheck, "on "+strings.Join(lacking, ", ")+" "+without, usageFix)
	}
	return orchestrators.Passed(usageCheck, fmt.Sprintf("every client with an allocation gives its figures (%d)", len(names)))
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
