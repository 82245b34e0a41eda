package swarm

import (
	"cmp"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

// addressTimeout is how long a task may lack an address before that is a
// fault. Swarm only logs that a network is full.
const addressTimeout = 5 * time.Second

func workloadOf(id orchestrators.WorkloadID, service swarm.Service, tasks []swarm.Task, nodes nodesByID, networkID string, now time.Time) orchestrators.Workload {
	w := orchestrators.Workload{ID: id, Version: versionOf(service.Meta), OffNetwork: !isOnNetwork(service, networkID)}
	if mode := service.Spec.Mode.Replicated; mode != nil && mode.Replicas != nil {
		w.Count = int(*mode.Replicas)
	}
	slices.SortFunc(tasks, func(a, b swarm.Task) int { return cmp.Or(cmp.Compare(a.Slot, b.Slot), oldestFirst(a, b)) })
	failuresOf := map[int]int{}
	var exits []orchestrators.Exit
	for _, task := range tasks {
		if fault := failureOf(task); fault != nil {
			failuresOf[task.Slot]++
			w.Failures = max(w.Failures, failuresOf[task.Slot])
			exits = append(exits, exitOf(task, *fault, nodes))
		}
		if state, exists := stateOf(task); exists && !nodes.lost(task) {
			replica := replicaOf(task, state, nodes, networkID)
			replica.Restarts = failuresOf[task.Slot]
			w.Replicas = append(w.Replicas, replica)
			if w.Unplaced == nil && state == orchestrators.Pending {
				w.Unplaced = whyUnplaced(task, nodes, now)
			}
		}
	}
	w.SetExits(exits)
	return w
}

func oldestFirst(a, b swarm.Task) int {
	return cmp.Or(a.CreatedAt.Compare(b.CreatedAt), cmp.Compare(a.ID, b.ID))
}

// isFinal reports whether a state, observed or desired, comes after running.
func isFinal(state swarm.TaskState) bool {
	switch state {
	case swarm.TaskStateComplete, swarm.TaskStateShutdown, swarm.TaskStateFailed,
		swarm.TaskStateRejected, swarm.TaskStateRemove, swarm.TaskStateOrphaned:
		return true
	}
	return false
}

// stateOf returns the state of a task that is a replica.
func stateOf(task swarm.Task) (state orchestrators.ReplicaState, exists bool) {
	switch observed := task.Status.State; {
	case isFinal(task.DesiredState):
		return orchestrators.Stopping, !isFinal(observed) && task.NodeID != ""
	case task.NodeID == "":
		return orchestrators.Pending, true
	case observed == swarm.TaskStateRunning:
		return orchestrators.Running, true
	case observed == swarm.TaskStatePreparing && task.DesiredState == swarm.TaskStateRunning:
		return orchestrators.Pulling, true
	}
	// This includes a task that failed and holds its slot until it is replaced.
	return orchestrators.Starting, true
}

func replicaOf(task swarm.Task, state orchestrators.ReplicaState, nodes nodesByID, networkID string) orchestrators.Replica {
	replica := orchestrators.Replica{
		ID:        orchestrators.ReplicaID(task.ID),
		Slot:      task.Slot,
		NodeID:    task.NodeID,
		NodeName:  nodes[task.NodeID].Description.Hostname,
		State:     state,
		CreatedAt: task.CreatedAt,
		Container: containerOf(task),
	}
	if state != orchestrators.Pending && !isFinal(task.Status.State) {
		ip, labels := addressOf(task, networkID), labelsOf(task)
		replica.Addr, replica.ChildAddr = withPort(ip, labels[portLabel]), withPort(ip, labels[childPortLabel])
	}
	if task.Status.State == swarm.TaskStateRunning {
		replica.StartedAt = task.Status.Timestamp
	}
	return replica
}

// addressOf returns a task's address on the functions' network, or else on another of its own.
func addressOf(task swarm.Task, networkID string) (ip netip.Addr) {
	for _, attachment := range task.NetworksAttachments {
		if len(attachment.Addresses) == 0 || attachment.Network.Spec.Ingress {
			continue
		}
		if prefix, err := netip.ParsePrefix(attachment.Addresses[0]); err == nil && (!ip.IsValid() || attachment.Network.ID == networkID) {
			ip = prefix.Addr()
		}
	}
	return ip
}

func withPort(ip netip.Addr, label string) netip.AddrPort {
	port, err := strconv.ParseUint(label, 10, 16)
	if err != nil || port == 0 || !ip.IsValid() {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(ip, uint16(port))
}

func labelsOf(task swarm.Task) map[string]string {
	if task.Spec.ContainerSpec == nil {
		return nil
	}
	return task.Spec.ContainerSpec.Labels
}

func lacksAddress(task swarm.Task, now time.Time) bool {
	return task.Status.State == swarm.TaskStateNew && now.Sub(task.CreatedAt) > addressTimeout
}

func whyUnplaced(task swarm.Task, nodes nodesByID, now time.Time) *orchestrators.Fault {
	if lacksAddress(task, now) {
		return &orchestrators.Fault{Kind: orchestrators.NoAddress, Detail: "Swarm has given the task no address: the overlay network may be full"}
	}
	if task.Status.Err == "" {
		return nil
	}
	fault := &orchestrators.Fault{Kind: orchestrators.OtherFault, Detail: lines.Join(task.Status.Err)}
	switch {
	// The scheduler tests room first, so it blames room on nodes that do not match either.
	case len(nodes.matching(task.Spec.Placement).hostnames(isSchedulable)) == 0:
		fault.Kind = orchestrators.NoNode
	case strings.Contains(task.Status.Err, "insufficient resources"):
		fault.Kind = orchestrators.NoRoom
	}
	return fault
}
