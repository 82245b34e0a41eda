// Package rollout decides how a function's workloads move toward its record.
// It is pure: a step depends only on its arguments.
package rollout

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// Observed is a workload on the platform, with what the probes found.
type Observed struct {
	orchestrators.Workload
	// Ready holds the replicas that would serve a call, withdrawn or not.
	Ready map[orchestrators.ReplicaID]bool
	// Sick says that a replica stays unhealthy and the platform will not replace it.
	Sick bool
	// Unready says why some replica fails its probe.
	Unready string
}

// World is what a step knows besides the record. Workloads must have been read after the record.
type World struct {
	Now time.Time
	// ConnectedSince is when this provider last regained the orchestrator.
	ConnectedSince time.Time
	// Youngest says that this provider's settings count, where providers differ.
	Youngest  bool
	Workloads map[orchestrators.WorkloadID]Observed
	// Inputs is what a new workload would be given, for each current revision. The
	// newest is left out, and so waits, if there is a target and its login is missing.
	Inputs map[int]record.Inputs
	// MayStop is the driver's, which asks nothing of the cluster.
	MayStop func(orchestrators.Workload, int) []orchestrators.ReplicaID
	// Drained holds the workloads whose withdrawn replicas have no call at any provider.
	Drained map[orchestrators.WorkloadID]bool
	// Room is the target's room, if RoomKnown. NeedsRoom says when to measure it.
	Room      []orchestrators.NodeRoom
	RoomKnown bool
	// Refused holds the reason for each workload that the platform will not make.
	Refused map[orchestrators.WorkloadID]string
	// Evidence is from the calls at all providers in the trial's stage. EvidencePartial says that some are unknown.
	Evidence        judge.Evidence
	EvidencePartial bool
	// HeldFor is for how long calls have been held with no replica available.
	HeldFor time.Duration
	// HoldTimeout and CallLimit are the provider's settings.
	HoldTimeout, CallLimit time.Duration
}

// Plan is the result of a step. Store Function first, and act only if that succeeds.
type Plan struct {
	// Function is the next record, or nil if there should be none.
	Function *record.Function
	Create   []record.Workload
	Scale    []Scale
	Remove   []orchestrators.WorkloadID
	// Adopted have more replicas than the record gave them.
	Adopted []orchestrators.WorkloadID
	// Started, Completed and Failed tell of a rollout's start and end.
	Started   string
	Completed bool
	Failed    *Failure
}

// Scale sets the count of a workload that is still at Version.
type Scale struct {
	ID       orchestrators.WorkloadID
	Version  orchestrators.Version
	From, To int
}

// Failure is why a rollout to Workload was given up.
type Failure struct {
	Workload orchestrators.WorkloadID
	Revision int
	Reason   string
}

// Acts reports whether the plan writes to any workload.
func (p Plan) Acts() bool { return len(p.Create)+len(p.Scale)+len(p.Remove) > 0 }

type step struct {
	World
	f    *record.Function
	plan Plan
	// barred was the target, and must get no more calls, even if they then wait.
	barred orchestrators.WorkloadID
}

// Step decides the next move for a function, whose record may be nil.
func Step(current *record.Function, world World) Plan {
	s := step{World: world, f: &record.Function{Deleted: true}}
	if current != nil {
		s.f = current.Clone()
	}
	s.catchUp()
	if s.f.Live() {
		s.abortIfAsked()
		s.abortIfServiceMoved()
		s.chooseTarget()
		s.completeOrFail()
		s.moveCounts()
	} else {
		for _, w := range s.others() {
			s.lower(w, 0)
		}
	}
	s.listWrites()
	if s.f.Live() || len(s.f.Workloads) > 0 {
		s.plan.Function = s.f
	}
	return s.plan
}

// available counts the replicas of w that are in rotation.
func (s *step) available(w *record.Workload) int {
	count := 0
	for id := range s.Workloads[w.ID].Ready {
		if !w.Withdrawn(id) {
			count++
		}
	}
	return count
}

// countIn counts the replicas of w that are in one of the states.
func (s *step) countIn(w *record.Workload, states ...orchestrators.ReplicaState) int {
	count := 0
	for _, replica := range s.Workloads[w.ID].Replicas {
		if slices.Contains(states, replica.State) {
			count++
		}
	}
	return count
}

func (s *step) target() *record.Workload { return s.f.Workload(s.f.Target) }

// serving returns nil until some workload has proved good.
func (s *step) serving() *record.Workload { return s.f.Workload(s.f.Serving) }

func (s *step) revisionOf(w *record.Workload) *record.Revision { return s.f.Revision(w.Revision) }

// others returns every workload but the target, the serving one first.
func (s *step) others() []*record.Workload {
	var others []*record.Workload
	for i := range s.f.Workloads {
		switch w := &s.f.Workloads[i]; w.ID {
		case s.f.Target:
		case s.f.Serving:
			others = append([]*record.Workload{w}, others...)
		default:
			others = append(others, w)
		}
	}
	return others
}

// rolling reports whether the target has yet to prove itself: in Observing and
// Replacing, and in Failed while a first deploy, a refresh or a changed secret is tried.
func (s *step) rolling() bool { return s.f.Target != s.f.Serving }

// countFor returns the count that the function has once the revision serves.
func (s *step) countFor(revision *record.Revision) int {
	policy, before := revision.Spec.Scaling, s.f.InForce().Spec.Scaling
	// With autoscaling off, nothing else would bring the count down to a new minimum.
	if policy.ManualMax > 0 && (before.ManualMax == 0 || before.Min != policy.Min) {
		return policy.Bound(min(s.f.Replicas, 1))
	}
	return policy.Bound(s.f.Replicas)
}

// wanted is the target's final count, within its own revision's bounds. At zero, one replica proves a new target.
func (s *step) wanted() int {
	count := s.countFor(s.revisionOf(s.target()))
	if s.rolling() && !s.firstDeployFailed() {
		return max(count, 1)
	}
	return count
}

func (s *step) firstDeployFailed() bool { return s.serving() == nil && s.f.Phase() == record.Failed }
