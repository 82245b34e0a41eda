package rollout

import (
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// move sets each count on its way: the others' down as the target can take
// their place, and the target's up as far as the strategy allows.
func (s *step) move() {
	if !s.f.Live() {
		for _, w := range s.others() {
			s.lower(w, 0)
		}
		return
	}
	if target := s.target(); s.wanted() < target.Count && s.strands(target, s.wanted()) {
		s.refresh("a lower count could stop every available replica")
	}
	s.makeRoom()

	target := s.target()
	uncovered := max(0, s.f.Replicas-s.available(target))
	for _, w := range s.others() {
		s.moveOther(w, uncovered)
		uncovered = max(0, uncovered-s.available(w))
	}
	if goal := s.targetGoal(target); goal < target.Count {
		if target.Draining() && !target.Drain.Committed && goal > target.Drain.To {
			target.Drain = record.Drain{}
		}
		s.lower(target, goal)
	} else {
		s.raise(target, goal)
	}
}

// moveOther keeps as much of w as the count needs and the target does not yet provide.
func (s *step) moveOther(w *record.Workload, uncovered int) {
	isServing := w.ID == s.f.Serving
	// Best rather than what is available now: another provider's probes may be ahead of ours.
	needed := s.f.Replicas - s.f.Rollout.Best
	switch least := s.leastCount(w, uncovered); {
	case w.Dismissed() || s.recreates(w) || !isServing && s.available(w) == 0:
		s.lower(w, 0)
	case w.Capped && w.Cap < w.Count:
		s.lower(w, w.Cap)
	case isServing && !w.Capped && (w.Draining() && w.Drain.To < needed || !w.Draining() && least == w.Count):
		s.raise(w, max(w.Count, needed))
	case least < w.Count || w.Draining():
		s.lower(w, least)
	}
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
	inService, draining := 0, false
	for _, w := range s.others() {
		if s.excludes(w) && (w.Count > 0 || w.Draining() || len(s.Workloads[w.ID].Replicas) > 0) {
			return min(wanted, target.Count)
		}
		if !w.Dismissed() {
			inService += min(w.Count, len(s.Workloads[w.ID].Ready))
			draining = draining || w.Draining()
		}
	}
	if !s.rolling() {
		return wanted
	}
	allowed := wanted + surge(s.f.Revision(target.Revision).Spec.Rollout, wanted) - inService
	if !draining {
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
	return s.f.Rollout.Strategy == spec.Recreate && w.Revision != s.target().Revision
}

// recreates reports whether w must stop now for the target to start. The
// serving workload waits until makeRoom has found that the target will fit.
func (s *step) recreates(w *record.Workload) bool {
	return s.excludes(w) && (w.ID != s.f.Serving || w.Capped || w.Count == 0)
}

// yielded reports whether w gave up replicas before the target could take their place.
func (s *step) yielded(w *record.Workload) bool { return w.Capped || s.recreates(w) }

// survivors counts the replicas in rotation that are sure to outlast a lowering of w to count.
func (s *step) survivors(w *record.Workload, count int) int {
	if count == 0 {
		return 0
	}
	victims, left := s.victims(w, count), 0
	for id := range s.Workloads[w.ID].Ready {
		if !w.Withdrawn(id) && !slices.Contains(victims, id) {
			left++
		}
	}
	return left
}

// strands reports whether lowering the serving workload would leave calls with no replica.
func (s *step) strands(w *record.Workload, count int) bool {
	return !s.rolling() && count > 0 && s.available(w) > 0 && s.survivors(w, count) == 0
}

func (s *step) victims(w *record.Workload, count int) []orchestrators.ReplicaID {
	seen, exists := s.Workloads[w.ID]
	if !exists {
		return nil
	}
	return s.MayStop(seen.Workload, count)
}
