package report

import "github.com/faas-caravan/faas-caravan/provider/model/spec"

// Usage is what a function's replicas use together, as OpenFaaS names it.
type Usage struct {
	MilliCPU    float64 `json:"cpu"`
	MemoryBytes int64   `json:"totalMemoryBytes"`
}

// ReplicaUsage is what one replica uses, and may use. A limit of zero is none.
type ReplicaUsage struct {
	MilliCPU         float64 `json:"cpu"`
	MilliCPULimit    int64   `json:"cpuLimit,omitempty"`
	MemoryBytes      int64   `json:"memoryBytes"`
	MemoryLimitBytes int64   `json:"memoryLimitBytes,omitempty"`
}

// MeasuredReplica is a replica that has figures.
type MeasuredReplica struct {
	Function      spec.ID
	Replica, Node string
	ReplicaUsage
}
