package rollout

import "github.com/faas-caravan/faas-caravan/provider/model/record"

// A volume that is not shared has one writer at every moment. Within a function
// that takes the three rules below. Package inputs keeps other functions away.

// withinVolumes returns how far w's count may rise toward count: not while a
// replica that it clashes with may run, even one of its own that is stopping.
func (s *step) withinVolumes(w *record.Workload, count int) int {
	if w.Writes.Sole() {
		count = min(count, max(w.Count, 1))
	}
	for i := range s.f.Workloads {
		if other := &s.f.Workloads[i]; w.Writes.Clash(other.Writes) != "" && (s.mayRun(other) || other.Obsolete()) {
			return min(count, w.Count)
		}
	}
	return count
}

// raisePending reports whether a writer's higher count has yet to reach the platform.
// Another provider may be sending it, so it is carried out before it is taken back.
func (s *step) raisePending(w *record.Workload) bool {
	seen, exists := s.Workloads[w.ID]
	return len(w.Writes) > 0 && exists && seen.Count < w.Count && !w.Obsolete()
}

// stillWrites reports whether w must stay, since removing it would hide a writer that has yet to stop.
func (s *step) stillWrites(w *record.Workload) bool {
	seen := s.Workloads[w.ID]
	return len(w.Writes) > 0 && (seen.Count > 0 || len(seen.Replicas) > 0)
}

// mayRun reports whether w has a replica, or is meant to.
func (s *step) mayRun(w *record.Workload) bool {
	return w.Count > 0 || w.Shrinking() || len(s.Workloads[w.ID].Replicas) > 0
}
