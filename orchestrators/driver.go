// Package orchestrators is the contract between the provider and the platforms
// that run its functions.
//
// A driver translates. It never decides, retries or caches. It serves one
// installation, and neither shows nor touches anything else in the cluster.
package orchestrators

import (
	"context"
	"net/netip"
)

// Driver is one orchestrator. Every method is safe for concurrent use, returns
// when its context ends, and classifies its errors as errors.go describes.
type Driver interface {
	Records
	Workloads
	Secrets
	Logs
	Meter
	Finder

	// Connect checks the cluster and the settings. It is called until it
	// succeeds, before any other method but Examine. ErrInvalid means that
	// trying again cannot help, and its text says what to do.
	Connect(ctx context.Context) (Cluster, error)

	// Watch calls hint whenever something may have changed, until ctx ends or
	// the watch breaks. Its first hint is Everything, sent once the watch is in
	// place: reading after that can miss no change. hint must not block.
	Watch(ctx context.Context, hint func(Hint)) error

	// Examine reports on the cluster's fitness to run functions. It changes nothing.
	Examine(ctx context.Context) []Finding
}

// Cluster is what the provider must know about a platform.
type Cluster struct {
	// Orchestrator is "swarm" or "nomad".
	Orchestrator string
	// Neighbour is an address on the replicas' network. The route to it tells
	// the provider which of its own addresses other providers can reach.
	Neighbour netip.Addr
	// Network, if its Subnets are not empty, is one that a provider must be on to reach the replicas.
	Network Network
	// MaxSecretBytes bounds one secret, and MaxMountedBytes all those of one workload.
	MaxSecretBytes, MaxMountedBytes int
	// RestartsUnhealthy says that the platform acts on WorkloadSpec.Health.
	RestartsUnhealthy bool
	// HintsAtOnce says that Watch reports a replica's change as soon as a read
	// would show it, so polling gains nothing.
	HintsAtOnce bool
	// Notices are limits of this cluster that are worth a line in the log.
	Notices []string
}

// Network is the replicas' own network.
type Network struct {
	Name    string
	Subnets []netip.Prefix
}

// Hint says what to read again. Exactly one of Everything, Record and Owner is set.
type Hint struct {
	// Everything is also sent when a node goes down or comes back.
	Everything bool
	Record     RecordKey
	// Version, if known, is the version that Record has reached.
	Version Version
	// Owner names a function whose workloads or replicas changed.
	Owner Owner
}
