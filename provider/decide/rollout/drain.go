package rollout

import (
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// settle takes in what the platform has done since the record was written.
func (s *step) settle() {
	s.f.Workloads = slices.DeleteFunc(s.f.Workloads, func(w record.Workload) bool {
		_, exists := s.Workloads[w.ID]
		return w.Retired && !exists
	})
	for i := range s.f.Workloads {
		w := &s.f.Workloads[i]
		seen := s.Workloads[w.ID]
		wantedByPlatform := len(seen.Replicas) - s.countIn(w, orchestrators.Stopping)
		switch {
		case w.Retired:
		case w.Drain.Committed && seen.Count <= w.Count && wantedByPlatform <= w.Count:
			w.Stopped = slices.DeleteFunc(slices.Concat(w.Stopped, w.Drain.Replicas), func(id orchestrators.ReplicaID) bool {
				return !slices.ContainsFunc(seen.Replicas, func(r orchestrators.Replica) bool {
					return r.ID == id && r.State == orchestrators.Stopping
				})
			})
			w.Drain = record.Drain{}
		case !w.Drain.Committed && seen.Count > w.Count:
			// Replicas that were added by hand may have calls too, so they leave by a drain.
			w.Count = seen.Count
			s.plan.Adopted = append(s.plan.Adopted, w.ID)
		}
	}
}

// raise sets a count that is no lower, calling off a drain where that is still safe.
func (s *step) raise(w *record.Workload, count int) {
	if w.Drain.Committed {
		s.lower(w, w.Count)
		return
	}
	w.Count, w.Drain = count, record.Drain{}
}

// lower takes one step of a drain: withdraw the replicas, wait for their calls, commit the count.
func (s *step) lower(w *record.Workload, count int) {
	switch {
	case w.Retired:
		return
	case w.Drain.Committed:
		count = w.Count
	case w.Draining():
		count = min(count, w.Drain.To)
	case w.Count == 0:
		w.Retired = s.removable(w)
		return
	}

	replicas := slices.Clone(w.Drain.Replicas)
	for _, id := range s.victims(w, count) {
		if !slices.Contains(replicas, id) {
			replicas = append(replicas, id)
		}
	}
	withdrawsMore := len(replicas) > len(w.Drain.Replicas) && count > 0
	if !w.Draining() || count != w.Drain.To || withdrawsMore {
		w.Drain = record.Drain{To: count, Replicas: replicas, Until: s.Now.Add(w.CallLimit), Committed: w.Drain.Committed}
		return
	}
	if !s.Drained[w.ID] && s.Now.Before(w.Drain.Until) {
		return
	}

	w.Count, w.Drain.Replicas, w.Drain.Committed = count, replicas, true
	if seen := s.Workloads[w.ID]; count == 0 && s.removable(w) {
		w.Retired, w.Drain = true, record.Drain{}
	} else if seen.Count > count {
		s.plan.Scale = append(s.plan.Scale, Scale{ID: w.ID, Version: seen.Version, From: seen.Count, To: count})
	}
}

// removable reports whether a drained workload can go. Removing one hides the
// replicas that are still stopping, so it stays while the target waits for them.
func (s *step) removable(w *record.Workload) bool {
	if w.ID == s.f.Target || w.ID == s.f.Serving {
		return false
	}
	awaited := s.f.Live() && (s.excludes(w) || s.Workloads[s.f.Target].Unplaced != nil)
	return !awaited || len(s.Workloads[w.ID].Replicas) == 0
}

// act lists the writes, other than lowerings, that make the platform match the record.
func (s *step) act() {
	for _, w := range s.f.Workloads {
		switch seen, exists := s.Workloads[w.ID]; {
		case w.Dismissed() || w.Drain.Committed:
		case !exists && (w.ID == s.f.Target || w.ID == s.f.Serving):
			s.plan.Create = append(s.plan.Create, w)
		case exists && seen.Count < w.Count && !w.Draining():
			s.plan.Scale = append(s.plan.Scale, Scale{ID: w.ID, Version: seen.Version, From: seen.Count, To: w.Count})
		}
	}
	for id := range s.Workloads {
		if w := s.f.Workload(id); w == nil || w.Retired {
			s.plan.Remove = append(s.plan.Remove, id)
		}
	}
	slices.Sort(s.plan.Remove)
}
