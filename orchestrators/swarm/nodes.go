package swarm

import (
	"context"

	"github.com/docker/docker/api/types/swarm"
)

type nodesByID map[string]swarm.Node

func (d *Driver) listNodes(ctx context.Context) (nodesByID, error) {
	list, err := d.engine.NodeList(ctx, swarm.NodeListOptions{})
	if err != nil {
		return nil, classify(err)
	}
	nodes := make(nodesByID, len(list))
	for _, node := range list {
		nodes[node.ID] = node
	}
	return nodes, nil
}

// lost reports whether a task's node is down or has left. A node whose state is
// unknown, as all are after a change of leader, is neither.
func (nodes nodesByID) lost(task swarm.Task) bool {
	node, exists := nodes[task.NodeID]
	return task.NodeID != "" && (!exists || node.Status.State == swarm.NodeStateDown)
}

// isSchedulable reports whether a node takes new tasks.
func isSchedulable(node swarm.Node) bool {
	return node.Status.State == swarm.NodeStateReady && node.Spec.Availability == swarm.NodeAvailabilityActive
}
