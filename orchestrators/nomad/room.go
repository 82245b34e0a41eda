package nomad

import (
	"context"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Room implements [orchestrators.Workloads], in MiB and MHz. It cannot count
// what runs in namespaces that the token may not read.
func (d *Driver) Room(ctx context.Context, spec orchestrators.WorkloadSpec) ([]orchestrators.NodeRoom, error) {
	size, nodes, err := d.replicaSize(ctx, spec)
	if err != nil {
		return nil, err
	}
	if nodes, err = d.withHostVolumes(ctx, nodes, spec.Grants.Volumes); err != nil {
		return nil, err
	}
	if nodes, err = d.matchingNodes(ctx, spec, nodes); err != nil || len(nodes) == 0 {
		return nil, err
	}
	// An allocation holds its room until its process has ended, wanted or not.
	allocations, err := get[[]allocation](ctx, d.reads, "/v1/allocations", &api.QueryOptions{
		Namespace: api.AllNamespacesNamespace,
		Filter:    `ClientStatus == "running" or ClientStatus == "pending"`,
		Params:    map[string]string{"resources": "true", "task_states": "false"},
	})
	if err != nil {
		return nil, classify("list allocations", err)
	}

	need := orchestrators.Amount{Memory: int64(size.memoryMB), CPU: int64(size.mhz), GPUs: spec.Limits.GPUs}
	rooms := make([]orchestrators.NodeRoom, len(nodes))
	byNode := make(map[string]*orchestrators.NodeRoom, len(nodes))
	for i, node := range nodes {
		rooms[i] = orchestrators.EmptyRoom(capacity(node), need, !isSchedulable(node))
		byNode[node.ID] = &rooms[i]
	}
	for _, a := range allocations {
		room := byNode[a.NodeID]
		if room == nil || a.AllocatedResources == nil {
			continue
		}
		var held orchestrators.Amount
		for _, task := range a.AllocatedResources.Tasks {
			held = held.Plus(orchestrators.Amount{Memory: task.Memory.MemoryMB, CPU: task.Cpu.CpuShares, GPUs: heldGPUs(task.Devices)})
		}
		room.Reserve(orchestrators.ReplicaID(a.ID), held, a.Namespace == d.namespace && a.TaskGroup == d.groupName())
	}
	return rooms, nil
}

// capacity is what a node offers to allocations.
func capacity(node *api.NodeListStub) orchestrators.Amount {
	total := orchestrators.Amount{Memory: node.NodeResources.Memory.MemoryMB, CPU: node.NodeResources.Cpu.CpuShares, GPUs: healthyGPUs(node.NodeResources.Devices)}
	if reserved := node.ReservedResources; reserved != nil {
		return total.Minus(orchestrators.Amount{Memory: int64(reserved.Memory.MemoryMB), CPU: int64(reserved.Cpu.CpuShares)})
	}
	return total
}
