// Package usage keeps what each running replica was last seen to use. Every
// provider measures every replica, so their figures are never added up.
package usage

import (
	"cmp"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

const (
	// settleTime is how long after a replica became available its figure may still show its start.
	settleTime = 3 * time.Second
	// scalingLife is the age up to which a figure is a ground for scaling.
	scalingLife = 3 * time.Second
)

// Sampler measures the replicas of the functions that it follows.
type Sampler struct {
	meter  orchestrators.Meter
	logger hclog.Logger

	mu        sync.Mutex
	functions map[orchestrators.Owner]*function
	// reading holds the nodes that Run is waiting for, and failing those whose last reading failed.
	reading, failing map[string]bool
}

type function struct {
	view     *view.View
	class    class
	changed  pace.Signal
	replicas map[orchestrators.ReplicaID]*replica
}

// replica is one that is running.
type replica struct {
	orchestrators.Replica
	function *function
	limits   orchestrators.Resources
	// availableAt is zero while it takes no calls.
	availableAt time.Time
	askedAt     time.Time
	// usage was read at readAt, which is zero while there are no figures.
	usage  orchestrators.Usage
	readAt time.Time
}

// New starts nothing.
func New(meter orchestrators.Meter, logger hclog.Logger) *Sampler {
	return &Sampler{meter: meter, logger: logger, functions: map[orchestrators.Owner]*function{}, reading: map[string]bool{}, failing: map[string]bool{}}
}

// Follow takes in a function as it is now, with the time since its last call at any
// provider. If it scales on CPU, changed is raised for new figures. It asks nothing of the cluster.
func (s *Sampler) Follow(owner orchestrators.Owner, v *view.View, idle time.Duration, changed pace.Signal) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !v.Record.Live() || !slices.ContainsFunc(v.Workloads, func(w orchestrators.Workload) bool { return len(w.Replicas) > 0 }) {
		delete(s.functions, owner)
		return
	}
	f := s.functions[owner]
	if f == nil {
		f = &function{changed: changed}
		s.functions[owner] = f
	}
	if f.class = classOf(v.Record, idle); f.view != v {
		f.takeView(v)
	}
}

func (f *function) takeView(v *view.View) {
	available := make(map[orchestrators.ReplicaID]bool, len(v.Available))
	for _, r := range v.Available {
		available[r.ID] = true
	}
	known := f.replicas
	f.view, f.replicas = v, make(map[orchestrators.ReplicaID]*replica, len(known))
	for _, seen := range v.Workloads {
		wanted := v.Wanted(seen.ID)
		if wanted == nil || wanted.Orphaned() {
			continue
		}
		limits := v.Record.Revision(wanted.Revision).Spec.Limits
		for _, running := range seen.Replicas {
			if running.State != orchestrators.Running {
				continue
			}
			r := cmp.Or(known[running.ID], &replica{function: f})
			r.Replica, r.limits = running, limits
			if !available[r.ID] {
				r.availableAt = time.Time{}
			} else if r.availableAt.IsZero() {
				r.availableAt = time.Now()
			}
			f.replicas[r.ID] = r
		}
	}
}

// CPU returns a function's load for the autoscaler. What a replica spends on starting is no
// part of it, or each new replica would ask for more.
func (s *Sampler) CPU(owner orchestrators.Owner) scaling.CPU {
	s.mu.Lock()
	defer s.mu.Unlock()
	replicas := s.replicasOf(owner)
	cpu := scaling.CPU{Complete: len(replicas) > 0}
	for _, r := range replicas {
		if !r.availableAt.IsZero() && r.readAt.Sub(r.availableAt) >= settleTime && time.Since(r.readAt) <= scalingLife {
			cpu.MilliCPU += r.usage.MilliCPU
		} else {
			cpu.Complete = false
		}
	}
	return cpu
}

// Total adds up a function's replicas that have figures. It returns nil if some run and none has.
func (s *Sampler) Total(owner orchestrators.Owner) *report.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	replicas := s.replicasOf(owner)
	total, known := report.Usage{}, len(replicas) == 0
	for _, r := range replicas {
		if !r.readAt.IsZero() {
			total.MilliCPU, total.MemoryBytes, known = total.MilliCPU+r.usage.MilliCPU, total.MemoryBytes+r.usage.MemoryBytes, true
		}
	}
	if !known {
		return nil
	}
	total.MilliCPU = rounded(total.MilliCPU)
	return &total
}

// Describe gives a function's replicas their figures, and returns them.
func (s *Sampler) Describe(owner orchestrators.Owner, replicas []report.Replica) []report.Replica {
	s.mu.Lock()
	defer s.mu.Unlock()
	for i, described := range replicas {
		if r := s.replicasOf(owner)[orchestrators.ReplicaID(described.ID)]; r != nil && !r.readAt.IsZero() {
			replicas[i].Usage = new(r.report())
		}
	}
	return replicas
}

// All returns every replica that has figures, in no order.
func (s *Sampler) All() (all []report.MeasuredReplica) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range s.functions {
		for _, r := range f.replicas {
			if !r.readAt.IsZero() {
				all = append(all, report.MeasuredReplica{Function: f.view.Record.ID, Replica: string(r.ID), Node: r.NodeName, ReplicaUsage: r.report()})
			}
		}
	}
	return all
}

func (s *Sampler) replicasOf(owner orchestrators.Owner) map[orchestrators.ReplicaID]*replica {
	if f := s.functions[owner]; f != nil {
		return f.replicas
	}
	return nil
}

func (r *replica) report() report.ReplicaUsage {
	return report.ReplicaUsage{
		MilliCPU: rounded(r.usage.MilliCPU), MilliCPULimit: r.limits.MilliCPU,
		MemoryBytes: r.usage.MemoryBytes, MemoryLimitBytes: cmp.Or(r.MemoryLimit, r.limits.MemoryBytes),
	}
}

func rounded(milliCPU float64) float64 { return math.Round(100*milliCPU) / 100 }
