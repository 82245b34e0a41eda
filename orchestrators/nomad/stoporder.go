package nomad

import "github.com/faas-caravan/faas-caravan/orchestrators"

// MayStop implements [orchestrators.Workloads]. Nomad keeps the lowest slots.
func (d *Driver) MayStop(w orchestrators.Workload, count int) []orchestrators.ReplicaID {
	replicas := notStopping(w.Replicas)
	unplaced := max(0, w.Count-len(replicas))
	// A failed allocation that awaits its replacement still counts. If its slot
	// is one to go, Nomad cannot stop it, and stops any other instead.
	anyMayGo := unplaced > 0 && w.LastFailure != nil && count < w.Count

	var ids []orchestrators.ReplicaID
	for _, replica := range replicas {
		ahead := 0
		takenBelow := make(map[int]bool)
		for _, other := range replicas {
			if other.ID != replica.ID && other.Slot <= replica.Slot {
				ahead++
			}
			if other.Slot < replica.Slot {
				takenBelow[other.Slot] = true
			}
		}
		// Replicas that have no place yet may get one first, in the lowest free slots.
		ahead += min(unplaced, replica.Slot-len(takenBelow))
		if anyMayGo || ahead >= count {
			ids = append(ids, replica.ID)
		}
	}
	return ids
}
