package nomad

import (
	"cmp"
	"context"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	minMemoryMB = orchestrators.LeastMemoryLimit >> 20
	// minMilliCPULimit is the kernel's least quota: 1 ms in every 100.
	minMilliCPULimit = 10
	// cpuPeriod is the time in µs that a quota is a part of.
	cpuPeriod = 100_000

	limitIsReserved = "memory oversubscription is off, or the token may not read that setting: a function reserves its whole memory limit"
)

// size is a task's resources in Nomad's units.
type size struct {
	// memoryMB is reserved, and is also the limit unless memoryMaxMB is above it.
	memoryMB, memoryMaxMB int
	// mhz is reserved, and is also the limit if cpuLimited.
	mhz        int
	cpuLimited bool
}

// replicaSize returns the size of a replica of spec, and the nodes that it was derived from.
func (d *Driver) replicaSize(ctx context.Context, spec orchestrators.WorkloadSpec) (size, []*api.NodeListStub, error) {
	nodes, err := d.listNodes(ctx)
	if err != nil {
		return size{}, nil, err
	}
	oversubscribed := false
	if spec.Requests.MemoryBytes > 0 {
		if oversubscribed, err = d.oversubscribed(ctx); err != nil {
			return size{}, nil, err
		}
	}
	return sizeOf(spec, d.config.DefaultSize, nodes, oversubscribed), nodes, nil
}

func sizeOf(spec orchestrators.WorkloadSpec, fallback orchestrators.Resources, nodes []*api.NodeListStub, oversubscribed bool) size {
	// Nomad always limits memory. A small request alone must not become a small limit.
	limit := cmp.Or(spec.Limits.MemoryBytes, max(spec.Requests.MemoryBytes, fallback.MemoryBytes))
	result := size{memoryMB: megabytes(limit), mhz: 1, cpuLimited: spec.Limits.MilliCPU > 0}
	if request := megabytes(spec.Requests.MemoryBytes); oversubscribed && spec.Requests.MemoryBytes > 0 && request < result.memoryMB {
		result.memoryMB, result.memoryMaxMB = request, result.memoryMB
	}

	milliCPU := cmp.Or(spec.Requests.MilliCPU, fallback.MilliCPU)
	if result.cpuLimited {
		milliCPU = max(spec.Limits.MilliCPU, minMilliCPULimit)
	}
	// A task's quota is its share of the node's MHz, so the fastest cores need the most.
	for _, node := range nodes {
		if node.NodeResources != nil {
			result.mhz = max(result.mhz, megahertz(milliCPU, node.NodeResources.Cpu, result.cpuLimited))
		}
	}
	return result
}

// megahertz converts thousandths of a node's core. For a limit, Nomad rounds each
// core's quota down to a whole µs before it adds them up, so this rounds up first.
func megahertz(milliCPU int64, cpu api.NodeCpuResources, limit bool) int {
	cores := max(1, int64(cpu.TotalCpuCores))
	if !limit {
		return divideUp(milliCPU*cpu.CpuShares, 1000*cores)
	}
	perCore := divideUp(milliCPU*cpuPeriod, 1000*cores)
	mhz := divideUp(int64(perCore)*cpu.CpuShares, cpuPeriod)
	// Nomad works in floating point, where an exact share can fall just short.
	if float64(mhz)/float64(cpu.CpuShares)*cpuPeriod < float64(perCore) {
		mhz++
	}
	return mhz
}

func megabytes(bytes int64) int { return max(minMemoryMB, divideUp(bytes, 1<<20)) }

func divideUp(a, b int64) int { return int((a + b - 1) / b) }

// oversubscribed reports whether a task is known to be allowed more memory than it reserves.
func (d *Driver) oversubscribed(ctx context.Context) (bool, error) {
	answer, err := get[api.SchedulerConfigurationResponse](ctx, d.reads, "/v1/operator/scheduler/configuration", nil)
	if tokenRefused(err) {
		return false, nil
	}
	return answer.SchedulerConfig != nil && answer.SchedulerConfig.MemoryOversubscriptionEnabled, classify("read the scheduler's settings", err)
}
