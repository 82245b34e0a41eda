package rollout

import (
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// NeedsRoom reports whether a step would use a measure of the target's room.
func NeedsRoom(f *record.Function, workloads map[orchestrators.WorkloadID]Observed) bool {
	if !f.Live() || f.Phase() == record.Accepted {
		return false
	}
	s := step{f: f, World: World{Workloads: workloads}}
	if serving := s.serving(); serving != nil && s.excludes(serving) && !s.recreates(serving) {
		return true
	}
	undecided := s.rolling() && !s.firstDeployFailed()
	return workloads[f.Target].Unplaced != nil && (undecided || len(s.others()) > 0)
}

// makeRoom caps an old workload where the target can only start once it has shrunk.
func (s *step) makeRoom() {
	// Room was measured for the target that this step began with.
	if !s.RoomKnown || s.plan.Started != "" {
		return
	}
	if serving := s.serving(); serving != nil && s.excludes(serving) {
		if fitsWithout(s.Room, s.replicasOf(s.others())) {
			serving.Cap = new(0)
		}
		return
	}
	if !s.stuckForRoom() {
		return
	}
	// Give up the workloads that were never proven before the serving one.
	var leaving []orchestrators.ReplicaID
	others := s.others()
	slices.Reverse(others)
	for i, w := range others {
		for count := w.Count - 1; count >= 0; count-- {
			if fitsWithout(s.Room, slices.Concat(leaving, s.mayStop(w, count))) {
				for _, whole := range others[:i] {
					whole.Cap = new(0)
				}
				w.Cap = &count
				s.f.Rollout.FellBack = true
				return
			}
		}
		leaving = append(leaving, s.replicasOf(others[i:i+1])...)
	}
	// The count will not fit whatever leaves. A revision that was given up must not stay for good to make it up.
	if !s.rolling() && s.available(s.target()) > 0 {
		for _, w := range others {
			w.Cap = new(0)
		}
	}
}

// stuckForRoom reports whether the target lacks room, and nothing under way will free any.
func (s *step) stuckForRoom() bool {
	target := s.target()
	seen := s.Workloads[target.ID]
	if seen.Unplaced == nil || seen.Unplaced.Kind != orchestrators.NoRoom || fitsWithout(s.Room, nil) {
		return false
	}
	if s.rolling() && s.f.Rollout.Strategy == spec.Rolling {
		return false
	}
	available := s.available(target)
	// A trial makes do with the replicas that fit, and canary steps need the old ones.
	if _, canary := s.canaryStep(); canary || s.keepsOld() && available > 0 {
		return false
	}
	if placed := len(seen.Replicas) - s.countIn(target, orchestrators.Pending); placed > available || seen.Failures > 0 && s.rolling() {
		return false
	}
	// Surplus replicas free no room if the platform might stop needed ones in their place.
	canLower := false
	for _, w := range s.others() {
		if w.Shrinking() || s.countIn(w, orchestrators.Stopping) > 0 {
			return false
		}
		canLower = canLower || s.leastCount(w, max(0, s.f.Replicas-available)) < w.Count
		available += s.available(w)
	}
	return available <= s.f.Replicas || !canLower
}

func (s *step) replicasOf(workloads []*record.Workload) []orchestrators.ReplicaID {
	var ids []orchestrators.ReplicaID
	for _, w := range workloads {
		for _, replica := range s.Workloads[w.ID].Replicas {
			ids = append(ids, replica.ID)
		}
	}
	return ids
}

// fitsWithout reports whether some node could take a replica once those that are leaving have gone.
func fitsWithout(room []orchestrators.NodeRoom, leaving []orchestrators.ReplicaID) bool {
	return slices.ContainsFunc(room, func(node orchestrators.NodeRoom) bool { return node.Fits(leaving...) })
}

// neverFits reports whether no node could take a replica even if it were up and empty.
func neverFits(room []orchestrators.NodeRoom) (orchestrators.FaultKind, bool) {
	if len(room) == 0 {
		return orchestrators.NoNode, true
	}
	return orchestrators.NoRoom, !slices.ContainsFunc(room, orchestrators.NodeRoom.FitsWhenEmpty)
}
