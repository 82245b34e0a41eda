package rollout

import (
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// catchUp takes in what the platform has done since the record was written.
func (s *step) catchUp() {
	s.f.Workloads = slices.DeleteFunc(s.f.Workloads, func(w record.Workload) bool {
		_, exists := s.Workloads[w.ID]
		return w.Phase == record.Retired && !exists
	})
	for i := range s.f.Workloads {
		w := &s.f.Workloads[i]
		seen := s.Workloads[w.ID]
		switch w.Phase {
		case record.Lowering:
			if wantedByPlatform := len(seen.Replicas) - s.countIn(w, orchestrators.Stopping); max(seen.Count, wantedByPlatform) <= w.Count {
				w.StillStopping = slices.DeleteFunc(slices.Concat(w.StillStopping, w.Drain.Replicas), func(id orchestrators.ReplicaID) bool {
					return !slices.ContainsFunc(seen.Replicas, func(r orchestrators.Replica) bool {
						return r.ID == id && r.State == orchestrators.Stopping
					})
				})
				w.Enter(record.Active)
			}
		case record.Active, record.Draining:
			if seen.Count > w.Count {
				// Replicas that were added by hand may have calls too, so they leave by a drain.
				w.Count = seen.Count
				s.plan.Adopted = append(s.plan.Adopted, w.ID)
			}
		}
	}
}

// raise sets a count that is no lower, calling off a drain where that is still safe.
func (s *step) raise(w *record.Workload, count int) {
	if w.Phase == record.Lowering {
		s.lower(w, w.Count)
		return
	}
	w.Count = s.withinVolumes(w, count)
	w.Enter(record.Active)
}

// lower takes one step of a drain: withdraw the replicas, wait for their calls, lower the count.
func (s *step) lower(w *record.Workload, count int) {
	switch w.Phase {
	case record.Retired:
		return
	case record.Lowering:
		count = w.Count
	case record.Draining:
		count = min(count, w.Drain.To)
	case record.Active:
		if w.Count == 0 {
			s.retire(w)
			return
		}
		if s.raisePending(w) {
			return
		}
	}

	replicas := slices.Clone(w.Drain.Replicas)
	for _, id := range s.mayStop(w, count) {
		if !slices.Contains(replicas, id) {
			replicas = append(replicas, id)
		}
	}
	withdrawsMore := len(replicas) > len(w.Drain.Replicas) && count > 0
	if w.Phase == record.Active || count != w.Drain.To || withdrawsMore {
		w.Phase, w.Drain = max(w.Phase, record.Draining), record.Drain{To: count, Replicas: replicas, Until: s.Now.Add(w.CallLimit)}
		return
	}
	if !s.Drained[w.ID] && s.Now.Before(w.Drain.Until) {
		return
	}

	w.Phase, w.Count, w.Drain.Replicas = record.Lowering, count, replicas
	if count == 0 {
		s.retire(w)
	}
	if seen := s.Workloads[w.ID]; w.Phase == record.Lowering && seen.Count > count {
		s.plan.Scale = append(s.plan.Scale, Scale{ID: w.ID, Version: seen.Version, From: seen.Count, To: count})
	}
}

// retire marks a drained workload for removal, if it can go. Removing one hides
// the replicas that are still stopping, so it stays while the target waits for them.
func (s *step) retire(w *record.Workload) {
	if w.ID == s.f.Target || w.ID == s.f.Serving || s.stillWrites(w) {
		return
	}
	awaited := s.f.Live() && (s.excludes(w) || s.Workloads[s.f.Target].Unplaced != nil)
	if !awaited || len(s.Workloads[w.ID].Replicas) == 0 {
		w.Enter(record.Retired)
	}
}

// listWrites lists the writes, other than lowerings, that make the platform match the record.
func (s *step) listWrites() {
	for _, w := range s.f.Workloads {
		switch seen, exists := s.Workloads[w.ID]; {
		case w.Obsolete() || w.Phase == record.Lowering:
		case !exists && (w.ID == s.f.Target || w.ID == s.f.Serving):
			if len(w.Writes) > 0 {
				// A create can arrive after the record has moved on. A scale cannot, since it names a version.
				w.Count = 0
			}
			s.plan.Create = append(s.plan.Create, w)
		case exists && seen.Count < w.Count && w.Phase == record.Active:
			s.plan.Scale = append(s.plan.Scale, Scale{ID: w.ID, Version: seen.Version, From: seen.Count, To: w.Count})
		}
	}
	for id := range s.Workloads {
		if w := s.f.Workload(id); w == nil || w.Phase == record.Retired {
			s.plan.Remove = append(s.plan.Remove, id)
		}
	}
	slices.Sort(s.plan.Remove)
}
