package swarm

import (
	"cmp"
	"math"
	"slices"

	"github.com/docker/docker/api/types/versions"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// MayStop implements orchestrators.Workloads.
//
// Swarm orders a service's slots, running ones first and then by number. It
// ranks each as the nth of that order on its node, and unplaced ones last. It
// sorts by rank and keeps the first count. So balance comes before health: a
// failing replica alone on its node outlives the second healthy one of another.
func (d *Driver) MayStop(w orchestrators.Workload, count int) []orchestrators.ReplicaID {
	// Go's sort leaves ties in order only in short lists, and in shorter ones
	// still in the releases that built most of Docker 20.10.
	stableUpTo := 12
	if !versions.GreaterThan(d.cluster.Load().api, oldestAPI) {
		stableUpTo = 6
	}
	return mayStop(w, count, stableUpTo)
}

func mayStop(w orchestrators.Workload, count, stableUpTo int) []orchestrators.ReplicaID {
	slots := rankSlots(w.Replicas)
	total := max(len(slots), w.Count)
	if count >= total {
		return nil
	}
	// A slot that Swarm is about to fill may rank before any that is seen.
	kept := max(0, count-(total-len(slots)))
	for total > stableUpTo && kept > 0 && slots[kept-1].rank == slots[kept].rank {
		kept--
	}
	var ids []orchestrators.ReplicaID
	for _, slot := range slots[kept:] {
		ids = append(ids, slot.replicas...)
	}
	return ids
}

type slot struct {
	number   int
	replicas []orchestrators.ReplicaID
	// nodeID is empty for a slot that is unplaced, or has two tasks during an update made by hand.
	nodeID  string
	running bool
	rank    int
}

// rankSlots returns the wanted slots in the order in which Swarm keeps them.
func rankSlots(replicas []orchestrators.Replica) []*slot {
	var slots []*slot
	numbered := map[int]*slot{}
	for _, replica := range replicas {
		if replica.State == orchestrators.Stopping {
			continue
		}
		s, shared := numbered[replica.Slot]
		if shared {
			s.nodeID = ""
		} else {
			s = &slot{number: replica.Slot, nodeID: replica.NodeID}
			numbered[s.number], slots = s, append(slots, s)
		}
		s.replicas = append(s.replicas, replica.ID)
		s.running = s.running || replica.State == orchestrators.Running
	}
	slices.SortFunc(slots, func(a, b *slot) int {
		switch {
		case a.running == b.running:
			return cmp.Compare(a.number, b.number)
		case a.running:
			return -1
		}
		return 1
	})
	onNode := map[string]int{}
	for _, s := range slots {
		s.rank = math.MaxInt
		if s.nodeID != "" {
			onNode[s.nodeID]++
			s.rank = onNode[s.nodeID]
		}
	}
	slices.SortStableFunc(slots, func(a, b *slot) int { return cmp.Compare(a.rank, b.rank) })
	return slots
}
