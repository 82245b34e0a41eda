package nomad

import (
	"context"
	"slices"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Room implements [orchestrators.Workloads], in MiB and MHz. It cannot count
// what runs in namespaces that the token may not read.
func (d *Driver) Room(ctx context.Context, spec orchestrators.WorkloadSpec) ([]orchestrators.NodeRoom, error) {
	size, nodes, err := d.measure(ctx, spec)
	if err != nil {
		return nil, err
	}
	if nodes, err = d.matchingNodes(ctx, spec.Constraints, nodes); err != nil || len(nodes) == 0 {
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

	rooms := make([]orchestrators.NodeRoom, len(nodes))
	byNode := make(map[string]*orchestrators.NodeRoom, len(nodes))
	for i, node := range nodes {
		total := capacity(node)
		rooms[i] = orchestrators.NodeRoom{
			Need:  orchestrators.Amount{Memory: int64(size.memoryMB), CPU: int64(size.mhz)},
			Total: total,
			Free:  total,
			Held:  make(map[orchestrators.ReplicaID]orchestrators.Amount),
		}
		byNode[node.ID] = &rooms[i]
	}
	for _, a := range allocations {
		room := byNode[a.NodeID]
		if room == nil || a.AllocatedResources == nil {
			continue
		}
		var held orchestrators.Amount
		for _, task := range a.AllocatedResources.Tasks {
			held.Memory += task.Memory.MemoryMB
			held.CPU += task.Cpu.CpuShares
		}
		room.Free.Memory -= held.Memory
		room.Free.CPU -= held.CPU
		if a.Namespace == d.namespace && a.TaskGroup == d.groupName() {
			room.Held[orchestrators.ReplicaID(a.ID)] = held
		}
	}
	return rooms, nil
}

// capacity is what a node offers to allocations.
func capacity(node *api.NodeListStub) orchestrators.Amount {
	total := orchestrators.Amount{Memory: node.NodeResources.Memory.MemoryMB, CPU: node.NodeResources.Cpu.CpuShares}
	if reserved := node.ReservedResources; reserved != nil {
		total.Memory -= int64(reserved.Memory.MemoryMB)
		total.CPU -= int64(reserved.Cpu.CpuShares)
	}
	return total
}

// matchingNodes asks the scheduler, in one dry run, which nodes meet the
// constraints. The job has a group for each node that is too large for it: a
// node that is reported as exhausted has passed every other test.
func (d *Driver) matchingNodes(ctx context.Context, constraints []orchestrators.Constraint, nodes []*api.NodeListStub) ([]*api.NodeListStub, error) {
	nodes = slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool {
		return node.Status != api.NodeStatusReady || node.NodeResources == nil
	})
	if len(nodes) == 0 {
		return nil, nil
	}
	job := d.trialJob(constraints)
	for _, node := range nodes {
		group := trialGroup(node.ID, int(node.NodeResources.Memory.MemoryMB)+minMemoryMB)
		job.AddTaskGroup(group.Constrain(api.NewConstraint("${node.unique.id}", "=", node.ID)))
	}
	plan, _, err := d.reads.Jobs().Plan(job, false, writing(ctx))
	if says(err, "nonexistent node pool") {
		return nil, nil
	}
	if err != nil {
		return nil, classifySubmission("plan a job", err)
	}
	return slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool {
		metric := plan.FailedTGAllocs[node.ID]
		return metric == nil || metric.NodesExhausted == 0
	}), nil
}

// trialJob returns a job without groups, for dry runs. No workload can have its name.
func (d *Driver) trialJob(constraints []orchestrators.Constraint) *api.Job {
	return placedJob(d.jobPrefix()+"dry_run", constraints)
}

func trialGroup(name string, memoryMB int) *api.TaskGroup {
	task := api.NewTask(taskName, "docker").Require(&api.Resources{CPU: new(1), MemoryMB: &memoryMB})
	return api.NewTaskGroup(name, 1).AddTask(task)
}
