package orchestrators

import (
	"context"
	"strings"
)

// Owner names a function to a driver: at most 31 lower-case letters, digits
// and inner dashes. No owner followed by a dash is a prefix of another.
type Owner string

// WorkloadID is an Owner, a dash and six letters or digits. The platform's name
// for the workload is the installation, a dash and this ID. No ID is used twice.
type WorkloadID string

// Owner returns the function that the workload belongs to.
func (id WorkloadID) Owner() Owner {
	return Owner(id[:max(0, strings.LastIndexByte(string(id), '-'))])
}

// Workloads runs replicas. Nothing about a workload ever changes but its count, and its login under a LoginSetter.
type Workloads interface {
	// CheckWorkload returns ErrInvalid, with the field and the fix, for a spec
	// that this platform cannot honour. It asks nothing of the cluster.
	CheckWorkload(spec WorkloadSpec) error

	// CreateWorkload starts count replicas, which may be none. It returns
	// ErrConflict if the ID exists, and ErrNotFound if a secret, network or volume does not.
	CreateWorkload(ctx context.Context, spec WorkloadSpec, count int) error

	// ScaleWorkload sets the count, leaving the other replicas untouched. It
	// returns ErrConflict if the workload is no longer at that version.
	ScaleWorkload(ctx context.Context, id WorkloadID, version Version, count int) error

	// RemoveWorkload stops every replica without waiting for them to end, and removes
	// all that was made for the workload. One that is gone is no error.
	RemoveWorkload(ctx context.Context, id WorkloadID) error

	// ListWorkloads returns the workloads of these owners, or of all if none is
	// named. Its requests do not grow in number with the workloads at count 0.
	ListWorkloads(ctx context.Context, owners ...Owner) ([]Workload, error)

	// MayStop returns every replica that lowering w to count might stop. Where
	// the platform's choice is known, that is exactly the ones that it will stop.
	// It asks nothing of the cluster.
	MayStop(w Workload, count int) []ReplicaID

	// Room measures the nodes that could run spec if they were up, empty and large enough.
	Room(ctx context.Context, spec WorkloadSpec) ([]NodeRoom, error)
}

// LoginSetter is a driver whose platform can take a new registry login without restarting a replica.
type LoginSetter interface {
	// SetLogin replaces the login with which a workload's later replicas are pulled.
	// Replicas that have yet to pull may be replaced. It raises the workload's
	// Version, and returns ErrConflict if another write came between.
	SetLogin(ctx context.Context, id WorkloadID, login RegistryLogin) error
}

// Workload is a Swarm service or a Nomad job, as the platform reports it.
type Workload struct {
	ID      WorkloadID
	Version Version
	// Count is what the platform is asked to run. One that was stopped by hand has none.
	Count int
	// Replicas leaves out those that have ended or whose node is down.
	Replicas []Replica
	// OffNetwork says that it was made for another network than the functions' present one.
	// Its replicas have their addresses on that other network, or reach "gateway" in another way.
	OffNetwork bool
	// Unplaced says why some replica has no node or no address.
	Unplaced *Fault
	// Exits are the failures of its replicas that the platform still remembers, and LastFailure the latest. SetExits sets both.
	Exits       []Exit
	LastFailure *Fault
	// Failures is the most failures that the platform remembers of any one slot.
	Failures int
}
