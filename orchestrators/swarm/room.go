package swarm

import (
	"context"
	"maps"
	"slices"

	"github.com/docker/docker/api/types/swarm"
	"golang.org/x/sync/errgroup"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Room implements orchestrators.Workloads, in bytes and billionths of a CPU.
func (d *Driver) Room(ctx context.Context, spec orchestrators.WorkloadSpec) ([]orchestrators.NodeRoom, error) {
	if err := d.CheckWorkload(spec); err != nil {
		return nil, err
	}
	var tasks []swarm.Task
	var nodes nodesByID
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		tasks, err = d.engine.TaskList(ctx, swarm.TaskListOptions{})
		return classify(err)
	})
	group.Go(func() (err error) { nodes, err = d.listNodes(ctx); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}

	nodes = nodes.matching(placement(nodes.fitCPULimit(spec)))
	ids := slices.Sorted(maps.Keys(nodes))
	rooms := make([]orchestrators.NodeRoom, len(ids))
	for i, id := range ids {
		rooms[i] = orchestrators.EmptyRoom(amountOf(new(nodes[id].Description.Resources)), amountOf(reservation(spec)), !isSchedulable(nodes[id]))
	}
	for _, task := range tasks {
		// A task holds its room until it has ended, wanted or not.
		i, measured := slices.BinarySearch(ids, task.NodeID)
		if !measured || isFinal(task.Status.State) {
			continue
		}
		var held orchestrators.Amount
		if task.Spec.Resources != nil {
			held = amountOf(task.Spec.Resources.Reservations)
		}
		rooms[i].Reserve(orchestrators.ReplicaID(task.ID), held, d.owns(labelsOf(task)))
	}
	return rooms, nil
}

func amountOf(resources *swarm.Resources) orchestrators.Amount {
	if resources == nil {
		return orchestrators.Amount{}
	}
	return orchestrators.Amount{Memory: resources.MemoryBytes, CPU: resources.NanoCPUs, GPUs: gpusOf(resources.GenericResources)}
}
