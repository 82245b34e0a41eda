package memory

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const restartDelay = 200 * time.Millisecond

type workload struct {
	spec    orchestrators.WorkloadSpec
	version orchestrators.Version
	count   int
	// removed workloads are hidden, though their replicas hold room until they have stopped.
	removed     bool
	replicas    []*replica
	ran         []orchestrators.Replica
	failures    map[int]int
	lastFailure *orchestrators.Fault
	unplaced    *orchestrators.Fault
}

type replica struct {
	orchestrators.Replica
	// nextAt is the earliest time at which the state moves on.
	nextAt      time.Time
	sick, ended bool
}

func (w *workload) fail(r *replica, now time.Time, fault orchestrators.Fault) {
	r.ended, w.lastFailure = true, &fault
	w.failures[r.Slot]++
	r.nextAt = now.Add(restartDelay)
}

func (w *workload) reserved() orchestrators.Amount {
	return orchestrators.Amount{Memory: w.spec.Requests.MemoryBytes, CPU: w.spec.Requests.MilliCPU}
}

func (c *Cluster) allReplicas(yield func(*workload, *replica) bool) {
	for _, in := range c.installations {
		for _, w := range in.workloads {
			for _, r := range w.replicas {
				if !r.ended && !yield(w, r) {
					return
				}
			}
		}
	}
}

func (c *Cluster) advance(now time.Time) {
	for _, in := range c.installations {
		for _, w := range in.workloads {
			c.fillSlots(w, now)
			w.unplaced = nil
			for _, r := range w.replicas {
				for !r.ended && !now.Before(r.nextAt) && c.moveOn(w, r, now) {
				}
			}
			c.fillSlots(w, now)
		}
		in.workloads = slices.DeleteFunc(in.workloads, func(w *workload) bool { return w.removed && len(w.replicas) == 0 })
	}
}

// fillSlots gives each slot below the count one replica, and stops those above it.
func (c *Cluster) fillSlots(w *workload, now time.Time) {
	restartAt, filled := map[int]time.Time{}, map[int]bool{}
	w.replicas = slices.DeleteFunc(w.replicas, func(r *replica) bool {
		lost := slices.ContainsFunc(c.config.Nodes, func(n Node) bool { return n.Down && n.Name == r.NodeName })
		unwanted := r.Slot >= w.count && r.State != orchestrators.Stopping
		switch {
		case r.ended && r.State != orchestrators.Stopping:
			restartAt[r.Slot] = r.nextAt
			return true
		case r.ended || lost || unwanted && r.State == orchestrators.Pending:
			return true
		case unwanted:
			r.State, r.nextAt = orchestrators.Stopping, now.Add(c.config.Images[w.spec.Image].Linger)
		case r.State != orchestrators.Stopping:
			filled[r.Slot] = true
		}
		return false
	})
	for slot := range w.count {
		if !filled[slot] {
			id, ip := c.nextReplica()
			w.replicas = append(w.replicas, &replica{nextAt: restartAt[slot], Replica: orchestrators.Replica{
				ID: id, Slot: slot, State: orchestrators.Pending, CreatedAt: now, Addr: netip.AddrPortFrom(ip, w.spec.Port),
			}})
		}
	}
}

// moveOn takes a replica to its next state, and reports whether there was one.
func (c *Cluster) moveOn(w *workload, r *replica, now time.Time) bool {
	image, exists := c.config.Images[w.spec.Image]
	switch r.State {
	case orchestrators.Pending:
		if r.NodeName, w.unplaced = c.place(w); w.unplaced != nil {
			return false
		}
		r.NodeID, r.State, r.nextAt = r.NodeName, orchestrators.Pulling, now.Add(image.Pull)
	case orchestrators.Pulling:
		if !exists {
			w.fail(r, now, orchestrators.Fault{Kind: orchestrators.ImageMissing, Detail: "no such image"})
			return false
		}
		r.State, r.nextAt = orchestrators.Starting, now.Add(image.Start)
	case orchestrators.Starting:
		r.State, r.StartedAt = orchestrators.Running, now
		w.ran = append(w.ran, r.Replica)
		if image.ExitCode != 0 {
			w.fail(r, now, orchestrators.Fault{Kind: orchestrators.Exited, ExitCode: image.ExitCode})
		}
	case orchestrators.Stopping:
		r.ended = true
	default:
		return false
	}
	return true
}

// place returns the node with the fewest replicas among those with room.
func (c *Cluster) place(w *workload) (string, *orchestrators.Fault) {
	names, rooms := c.room(w.spec)
	if !slices.ContainsFunc(rooms, func(room orchestrators.NodeRoom) bool { return !room.Closed }) {
		return "", &orchestrators.Fault{Kind: orchestrators.NoNode}
	}
	best := -1
	for i, room := range rooms {
		fits := !room.Closed && room.Free.Memory >= room.Need.Memory && room.Free.CPU >= room.Need.CPU
		if fits && (best < 0 || len(room.Held) < len(rooms[best].Held)) {
			best = i
		}
	}
	if best < 0 {
		return "", &orchestrators.Fault{Kind: orchestrators.NoRoom}
	}
	return names[best], nil
}

func (c *Cluster) room(spec orchestrators.WorkloadSpec) (names []string, rooms []orchestrators.NodeRoom) {
	for _, node := range c.config.Nodes {
		if slices.ContainsFunc(spec.Constraints, node.breaks) {
			continue
		}
		total := orchestrators.Amount{Memory: node.Size.MemoryBytes, CPU: node.Size.MilliCPU}
		room := orchestrators.NodeRoom{
			Closed: node.Down, Need: (&workload{spec: spec}).reserved(), Total: total, Free: total, Held: map[orchestrators.ReplicaID]orchestrators.Amount{},
		}
		for w, r := range c.allReplicas {
			if r.NodeName == node.Name {
				held := w.reserved()
				room.Held[r.ID] = held
				room.Free.Memory -= held.Memory
				room.Free.CPU -= held.CPU
			}
		}
		names, rooms = append(names, node.Name), append(rooms, room)
	}
	return names, rooms
}

// breaks reports whether the node fails a constraint. Nodes have no labels.
func (n Node) breaks(constraint orchestrators.Constraint) bool {
	value := map[orchestrators.NodeField]string{
		orchestrators.NodeName: n.Name, orchestrators.NodeID: n.Name, orchestrators.NodeOS: "linux", orchestrators.NodeArch: "amd64",
	}[constraint.Field]
	return (value == constraint.Value) != (cmp.Or(constraint.Operator, orchestrators.Equal) == orchestrators.Equal)
}
