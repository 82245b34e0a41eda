package orchestrators

import (
	"net/netip"
	"slices"
	"time"
)

// ReplicaID is the ID of a Swarm task or a Nomad allocation.
type ReplicaID string

// ReplicaState is a replica's health on its platform.
type ReplicaState string

// The states. Only a replica that is Running can be available.
const (
	// Pending has no node or no address yet.
	Pending ReplicaState = "pending"
	// Pulling is fetching its image.
	Pulling ReplicaState = "pulling"
	// Starting is not yet healthy on its platform, or is restarting after a failure.
	Starting ReplicaState = "starting"
	// Running is healthy on its platform, so its network is up. A probe sent
	// sooner loses an ARP request, which is repeated only after a second.
	Running ReplicaState = "running"
	// Stopping is no longer wanted, but its process may still run and hold room.
	Stopping ReplicaState = "stopping"
)

// Replica is one Swarm task or Nomad allocation.
type Replica struct {
	ID ReplicaID
	// Slot is the replica's place in its workload. A replacement takes the same one.
	Slot int
	// NodeID and NodeName are empty until the replica is placed.
	NodeID, NodeName string
	State            ReplicaState
	// Addr reaches WorkloadSpec.Port, and ChildAddr WorkloadSpec.ChildPort, if any.
	Addr, ChildAddr netip.AddrPort
	CreatedAt       time.Time
	// StartedAt is when the process last started, once the platform has said.
	StartedAt time.Time
	// Container is the engine's ID for the process, on Swarm.
	Container string
	// MemoryLimit is set by a platform that limits a replica even where its spec does not.
	MemoryLimit int64
	// Restarts is how many failures in its slot the platform remembers.
	Restarts int
}

// FaultKind is why a replica failed or has no place.
type FaultKind string

// The kinds of fault.
const (
	// ImageMissing is a registry's "not found", and ImageDenied its refusal of the login.
	ImageMissing FaultKind = "image-missing"
	ImageDenied  FaultKind = "image-denied"
	// PullFailed is any other failure to fetch the image.
	PullFailed  FaultKind = "pull-failed"
	Exited      FaultKind = "exited"
	OutOfMemory FaultKind = "out-of-memory"
	Unhealthy   FaultKind = "unhealthy"
	// NoRoom means that the nodes that match lack memory, CPU or GPUs.
	NoRoom FaultKind = "no-room"
	// NoNode means that no node that is up matches the constraints.
	NoNode    FaultKind = "no-node"
	NoAddress FaultKind = "no-address"
	// OtherFault is explained by its Detail alone.
	OtherFault FaultKind = "other"
)

// Fault is a platform's account of a failure.
type Fault struct {
	Kind     FaultKind
	ExitCode int
	// MaybeOutOfMemory marks a process that was killed under a memory limit, on a platform that does not say why.
	MaybeOutOfMemory bool
	// Detail is the platform's own text, on one line. It holds no secret or password.
	Detail string
}

// Exit is one failure of a replica: its process ended unasked, or could not be started.
type Exit struct {
	Replica ReplicaID
	// At is by the clock of its node.
	At   time.Time
	Slot int
	// Serial grows with each exit in the slot, and never changes.
	Serial           int64
	NodeID, NodeName string
	// Container is the engine's ID for the process, on Swarm.
	Container string
	Fault
}

// Code returns the process's exit code, or nil if it gave none.
func (e Exit) Code() *int {
	if e.Kind != Exited && e.ExitCode == 0 {
		return nil
	}
	return &e.ExitCode
}

// SetExits gives w its exits in the order of time, and the last one's fault as
// its LastFailure. Call it again after correcting one.
func (w *Workload) SetExits(exits []Exit) {
	slices.SortStableFunc(exits, func(a, b Exit) int { return a.At.Compare(b.At) })
	if w.Exits, w.LastFailure = exits, nil; len(exits) > 0 {
		w.LastFailure = new(exits[len(exits)-1].Fault)
	}
}
