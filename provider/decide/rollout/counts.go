package rollout

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// probeLag is how far one provider's probes may be behind another's.
const probeLag = 3 * time.Second

// moveCounts sets each count on its way: the others' down as the target can take
// their place, and the target's up as far as the strategy allows.
func (s *step) moveCounts() {
	if !s.rolling() || s.serving() == nil {
		s.f.Replicas = s.f.InForce().Spec.Scaling.Bound(s.f.Replicas)
	}
	if !s.rolling() && s.mayStopAll(s.target(), s.wanted()) {
		s.refresh("a lower count could stop every available replica")
	}
	s.makeRoom()
	if barred := s.f.Workload(s.barred); barred != nil {
		barred.Cap = new(0)
	}

	target := s.target()
	uncovered := s.f.Replicas
	if !s.keepsOld() {
		uncovered = max(0, uncovered-s.available(target))
	}
	for _, w := range s.others() {
		s.moveOther(w, uncovered)
		uncovered = max(0, uncovered-s.available(w))
	}
	switch goal := s.targetGoal(target); {
	case goal >= target.Count:
		s.raise(target, goal)
	case s.mayStopAll(target, goal):
		s.raise(target, target.Count)
	default:
		if target.Phase == record.Draining && goal > target.Drain.To {
			target.Enter(record.Active)
		}
		s.lower(target, goal)
	}
}

// keepsOld reports whether the serving workload stays whole, so that going back takes no time.
func (s *step) keepsOld() bool { return s.f.OnTrial() && s.serving() != nil }

// moveOther keeps as much of w as the count needs and the target does not yet provide.
func (s *step) moveOther(w *record.Workload, uncovered int) {
	isServing := w.ID == s.f.Serving
	needed := s.f.Replicas - s.covered()
	switch least := s.leastCount(w, uncovered); {
	case w.Obsolete() || s.recreates(w) || !isServing && s.available(w) == 0:
		s.lower(w, 0)
	case w.Cap != nil && *w.Cap < w.Count:
		s.lower(w, *w.Cap)
	case isServing && w.Cap == nil && (w.Shrinking() && w.Drain.To < needed || !w.Shrinking() && least == w.Count):
		s.raise(w, max(w.Count, needed))
	case least < w.Count || w.Shrinking():
		s.lower(w, least)
	}
}

// covered counts the target's available replicas, with those that another provider has only just found ready.
func (s *step) covered() int {
	available := s.available(s.target())
	if s.keepsOld() {
		return 0
	}
	if s.Now.Sub(s.f.Rollout.ProgressAt) < probeLag {
		return max(available, s.f.Rollout.Best)
	}
	return available
}

// leastCount returns the lowest count at which w is sure to still provide what is uncovered.
func (s *step) leastCount(w *record.Workload, uncovered int) int {
	keep := min(uncovered, s.available(w))
	for count := uncovered; count < w.Count; count++ {
		if s.survivors(w, count) >= keep {
			return count
		}
	}
	return w.Count
}

func (s *step) targetGoal(target *record.Workload) int {
	wanted := s.wanted()
	inService, shrinking := 0, false
	for _, w := range s.others() {
		if s.excludes(w) && s.mayRun(w) {
			return min(wanted, target.Count)
		}
		if !w.Obsolete() {
			inService += min(w.Count, len(s.Workloads[w.ID].Ready))
			shrinking = shrinking || w.Shrinking()
		}
	}
	if !s.rolling() {
		return wanted
	}
	if step, canary := s.canaryStep(); canary {
		return s.stepSize(step)
	}
	allowed := max(wanted, s.f.Replicas) + surge(s.revisionOf(target).Spec.Rollout, wanted) - inService
	if s.keepsOld() {
		allowed = max(allowed, 1)
	} else if !shrinking {
		// Where the platform's choice of replica is unknown, the old count can only fall in larger steps.
		allowed = max(allowed, s.available(target)+1)
	}
	return min(wanted, max(allowed, target.Count))
}

func surge(policy spec.Rollout, count int) int {
	return max(1, policy.Surge, (count*policy.SurgePercent+99)/100)
}

// excludes reports whether w and the target may not run together.
func (s *step) excludes(w *record.Workload) bool {
	target := s.target()
	return s.f.Rollout.Strategy == spec.Recreate && w.Revision != target.Revision || w.ID != target.ID && w.Writes.Clash(target.Writes) != ""
}

// recreates reports whether w must stop now for the target to start. The
// serving workload waits until makeRoom has found that the target will fit.
func (s *step) recreates(w *record.Workload) bool {
	return s.excludes(w) && (w.ID != s.f.Serving || w.Cap != nil || w.Count == 0)
}

// stopsFirst reports whether w gives up replicas before the target can take their place.
func (s *step) stopsFirst(w *record.Workload) bool { return w.Cap != nil || s.recreates(w) }

// survivors counts the replicas in rotation that are sure to outlast a lowering of w to count.
func (s *step) survivors(w *record.Workload, count int) int {
	if count == 0 {
		return 0
	}
	stopped, left := s.mayStop(w, count), 0
	for id := range s.Workloads[w.ID].Ready {
		if !w.Withdrawn(id) && !slices.Contains(stopped, id) {
			left++
		}
	}
	return left
}

// mayStopAll reports whether lowering the target could leave calls with no replica.
func (s *step) mayStopAll(w *record.Workload, count int) bool {
	return 0 < count && count < w.Count && s.available(w) > 0 && s.survivors(w, count) == 0 &&
		(!s.rolling() || !s.othersAvailable())
}

func (s *step) mayStop(w *record.Workload, count int) []orchestrators.ReplicaID {
	seen, exists := s.Workloads[w.ID]
	if !exists {
		return nil
	}
	return s.MayStop(seen.Workload, count)
}
