package nomad

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// allocation is a listed allocation, with a field that the SDK leaves out.
type allocation struct {
	api.AllocationListStub
	DesiredTransition api.DesiredTransition
	// registered is set by markRegistered.
	registered bool
}

// listAllocations returns the owners' allocations, oldest first, but for those
// with one of the given statuses and those whose node is down. Nomad marks
// those lost in the evaluation that follows the node's last missed heartbeat.
func (d *Driver) listAllocations(ctx context.Context, owners []orchestrators.Owner, except ...string) ([]allocation, error) {
	var terms []string
	for _, status := range except {
		terms = append(terms, fmt.Sprintf("ClientStatus != %q", status))
	}
	terms = append(terms, d.ownedBy("JobID", owners))
	options := &api.QueryOptions{Filter: strings.Join(terms, " and "), Params: map[string]string{"resources": "true"}}
	allocations, err := get[[]allocation](ctx, d.reads, "/v1/allocations", options)
	return slices.DeleteFunc(allocations, func(a allocation) bool {
		return a.TaskGroup != d.groupName() || a.nodeDown()
	}), classify("list allocations", err)
}

// describeReplicas fills in what a workload's allocations say of it.
func describeReplicas(w *orchestrators.Workload, allocations []allocation) {
	var exits []orchestrators.Exit
	failures := make(map[int]int)
	for _, a := range allocations {
		summary := summarizeEvents(a.task())
		for _, exit := range summary.exits {
			exit.Replica, exit.Slot, exit.NodeID, exit.NodeName = orchestrators.ReplicaID(a.ID), a.slot(), a.NodeID, a.NodeName
			exits = append(exits, exit)
		}
		failures[a.slot()] += summary.failures
		w.Failures = max(w.Failures, failures[a.slot()])
		if !a.ended() {
			replica := a.replica(summary)
			replica.MemoryLimit = a.memoryLimit()
			replica.Restarts = failures[a.slot()]
			w.Replicas = append(w.Replicas, replica)
		}
	}
	w.SetExits(exits)
	slices.SortStableFunc(w.Replicas, func(a, b orchestrators.Replica) int { return cmp.Compare(a.Slot, b.Slot) })
}

func (a allocation) replica(summary eventSummary) orchestrators.Replica {
	replica := orchestrators.Replica{
		ID:        orchestrators.ReplicaID(a.ID),
		Slot:      a.slot(),
		NodeID:    a.NodeID,
		NodeName:  a.NodeName,
		Addr:      a.address(callPort),
		ChildAddr: a.address(childPort),
		CreatedAt: time.Unix(0, a.CreateTime),
		StartedAt: a.task().StartedAt,
	}
	task := a.task()
	switch {
	case a.DesiredStatus != api.AllocDesiredStatusRun || a.DesiredTransition.ShouldMigrate() || summary.killed || task.State == "dead":
		replica.State = orchestrators.Stopping
	case !replica.Addr.IsValid():
		replica.State = orchestrators.Pending
	case summary.pulling && !a.registered:
		replica.State = orchestrators.Pulling
	case !summary.interrupted && (task.State == "running" || a.registered):
		replica.State = orchestrators.Running
	default:
		replica.State = orchestrators.Starting
	}
	return replica
}

// markRegistered marks those of a job's new allocations whose service is registered.
// A node does that as soon as the container has started, but sends its task's
// state in a batch, up to a second later.
func (d *Driver) markRegistered(ctx context.Context, allocations []allocation) error {
	if !slices.ContainsFunc(allocations, allocation.isNew) {
		return nil
	}
	services, err := get[[]api.ServiceRegistration](ctx, d.reads, "/v1/service/"+allocations[0].JobID, nil)
	for i, a := range allocations {
		allocations[i].registered = a.isNew() && slices.ContainsFunc(services, func(s api.ServiceRegistration) bool { return s.AllocID == a.ID })
	}
	return classify("list service registrations", err)
}

func (a allocation) isNew() bool {
	return a.ClientStatus == api.AllocClientStatusPending && a.task().StartedAt.IsZero()
}

// task returns the state of the one task, which is empty until its node reports.
func (a allocation) task() *api.TaskState {
	return cmp.Or(a.TaskStates[taskName], &api.TaskState{})
}

func (a allocation) ended() bool {
	return a.ClientStatus != api.AllocClientStatusPending && a.ClientStatus != api.AllocClientStatusRunning
}

func (a allocation) nodeDown() bool {
	return a.ClientStatus == api.AllocClientStatusLost || a.ClientStatus == api.AllocClientStatusUnknown
}

// slot reads the index from a name of the form job.group[index].
func (a allocation) slot() int {
	index, _ := strconv.Atoi(strings.TrimSuffix(a.Name[strings.LastIndexByte(a.Name, '[')+1:], "]"))
	return index
}

func (a allocation) address(label string) netip.AddrPort {
	if a.AllocatedResources == nil {
		return netip.AddrPort{}
	}
	for _, port := range a.AllocatedResources.Shared.Ports {
		if host, err := netip.ParseAddr(port.HostIP); err == nil && port.Label == label {
			return netip.AddrPortFrom(host, uint16(port.Value))
		}
	}
	return netip.AddrPort{}
}

// notStopping returns the replicas that are not stopping.
func notStopping(replicas []orchestrators.Replica) []orchestrators.Replica {
	return slices.DeleteFunc(slices.Clone(replicas), func(r orchestrators.Replica) bool { return r.State == orchestrators.Stopping })
}
