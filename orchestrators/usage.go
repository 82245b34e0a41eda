package orchestrators

import "context"

// Usage is what a running replica uses.
type Usage struct {
	// MilliCPU is thousandths of a core, over the last few seconds at most.
	MilliCPU float64
	// MemoryBytes leaves out file cache that is not in use, as far as the platform tells it apart.
	MemoryBytes int64
}

// Meter measures replicas.
type Meter interface {
	// Usage measures running replicas, which are all on one node. It leaves out those
	// that the platform has no figures for, and with an error returns what it had by then.
	Usage(ctx context.Context, replicas []Replica) (map[ReplicaID]Usage, error)
}
