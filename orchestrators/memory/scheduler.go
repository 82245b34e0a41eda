package memory

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	restartDelay = 200 * time.Millisecond
	// rememberedExits is as few as a real platform keeps.
	rememberedExits = 5
)

type workload struct {
	spec    orchestrators.WorkloadSpec
	version orchestrators.Version
	count   int
	// changes counts what a watch should tell of.
	changes int
	// removed workloads are hidden, though their replicas hold room until they have stopped.
	removed  bool
	replicas []*replica
	ran      []orchestrators.Replica
	failures map[int]int
	exits    []orchestrators.Exit
	unplaced *orchestrators.Fault
}

type replica struct {
	orchestrators.Replica
	// nextAt is the earliest time at which the state moves on.
	nextAt time.Time
	ended  bool
	// process is nil until the replica has started.
	process *process
}

func (c *Cluster) fail(w *workload, r *replica, now time.Time, fault orchestrators.Fault) {
	r.ended, r.nextAt = true, now.Add(restartDelay)
	w.exits = append(w.exits[max(0, len(w.exits)+1-rememberedExits):],
		orchestrators.Exit{Replica: r.ID, At: now, Slot: r.Slot, Serial: int64(w.failures[r.Slot] + 1), NodeID: r.NodeID, NodeName: r.NodeName, Fault: fault})
	w.failures[r.Slot]++
	c.noteFailure(w, r)
	r.process.end(Died, false)
	c.touch(w)
}

// stop lets a replica linger, if it has a node.
func (c *Cluster) stop(w *workload, r *replica) {
	if c.config.Stopping != nil {
		c.config.Stopping(w.spec.ID, r.ID)
	}
	if r.process != nil {
		r.process.stopping = true
	}
	r.ended = r.State == orchestrators.Pending
	r.State, r.nextAt = orchestrators.Stopping, time.Now().Add(c.config.Images[w.spec.Image].Linger)
}

func (w *workload) wanted() []*replica {
	return slices.DeleteFunc(slices.Clone(w.replicas), func(r *replica) bool { return r.State == orchestrators.Stopping })
}

func amountOf(r orchestrators.Resources) orchestrators.Amount {
	return orchestrators.Amount{Memory: r.MemoryBytes, CPU: r.MilliCPU, GPUs: r.GPUs}
}

func reservation(spec orchestrators.WorkloadSpec) orchestrators.Amount {
	return amountOf(spec.Requests).Plus(orchestrators.Amount{GPUs: spec.Limits.GPUs})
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

// advance makes every move that is due, and sets the timer for the next.
func (c *Cluster) advance(now time.Time) {
	if c.stale = c.stale || due(c.due); !c.stale {
		return
	}
	for c.stale {
		c.stale = false
		for _, in := range c.installations {
			for _, w := range in.workloads {
				c.advanceWorkload(w, now)
			}
			in.workloads = slices.DeleteFunc(in.workloads, func(w *workload) bool { return w.removed && len(w.replicas) == 0 })
		}
	}

	c.due = time.Time{}
	for _, r := range c.allReplicas {
		if r.nextAt.After(now) && (c.due.IsZero() || r.nextAt.Before(c.due)) {
			c.due = r.nextAt
		}
	}
	if c.timer != nil {
		c.timer.Stop()
	}
	if !c.due.IsZero() {
		c.timer = time.AfterFunc(c.due.Sub(now), func() { c.change(func() {}) })
	}
}

func (c *Cluster) advanceWorkload(w *workload, now time.Time) {
	c.fillSlots(w, now)
	before := w.unplaced
	w.unplaced = nil
	for _, r := range w.replicas {
		for !r.ended && !now.Before(r.nextAt) && c.moveOn(w, r, now) {
			c.touch(w)
		}
	}
	if (before == nil) != (w.unplaced == nil) || before != nil && *before != *w.unplaced {
		c.touch(w)
	}
}

// fillSlots drops the replicas that have ended, and makes up the count. A replacement takes the same slot.
func (c *Cluster) fillSlots(w *workload, now time.Time) {
	var vacated []*replica
	w.replicas = slices.DeleteFunc(w.replicas, func(r *replica) bool {
		if !r.ended && slices.ContainsFunc(c.config.Nodes, func(n Node) bool { return n.Down && n.Name == r.NodeName }) {
			r.ended, r.nextAt = true, now
			c.noteFailure(w, r)
			r.process.end(Died, true)
		}
		if r.ended {
			c.touch(w)
			if r.State != orchestrators.Stopping {
				vacated = append(vacated, r)
			}
		}
		return r.ended
	})
	for _, r := range vacated {
		c.addReplica(w, r.Slot, now, r.nextAt)
	}
	for slot := 0; len(w.wanted()) < w.count; slot++ {
		if !slices.ContainsFunc(w.wanted(), func(r *replica) bool { return r.Slot == slot }) {
			c.addReplica(w, slot, now, now)
		}
	}
}

func (c *Cluster) addReplica(w *workload, slot int, now, placeAt time.Time) {
	id, ip := c.nextReplica()
	w.replicas = append(w.replicas, &replica{nextAt: placeAt, Replica: orchestrators.Replica{
		ID: id, Slot: slot, State: orchestrators.Pending, CreatedAt: now, Restarts: w.failures[slot], Addr: netip.AddrPortFrom(ip, w.spec.Port),
	}})
	c.touch(w)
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
		if !exists || c.missing[w.spec.Image] {
			c.fail(w, r, now, orchestrators.Fault{Kind: orchestrators.ImageMissing, Detail: "no such image"})
			return false
		}
		r.State, r.nextAt = orchestrators.Starting, now.Add(image.Start)
	case orchestrators.Starting:
		r.State, r.StartedAt, r.nextAt = orchestrators.Running, now, now.Add(image.ExitAfter)
		r.process = &process{
			workload: w.spec.ID, replica: r.ID, listensAt: now.Add(image.Listen), replies: image.Replies,
			conns: map[*Conn]struct{}{}, ended: make(chan struct{}),
		}
		c.processes[r.Addr] = r.process
		c.noteWriters(w, r)
		w.ran = append(w.ran, r.Replica)
	case orchestrators.Running:
		if image.ExitCode != 0 {
			c.fail(w, r, now, orchestrators.Fault{Kind: orchestrators.Exited, ExitCode: image.ExitCode})
		}
		return false
	case orchestrators.Stopping:
		r.ended = true
		r.process.end(Killed, false)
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
		if room.Fits() && (best < 0 || len(room.Held) < len(rooms[best].Held)) {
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
		if slices.ContainsFunc(spec.Constraints, node.breaks) || len(spec.Platforms) > 0 && !slices.Contains(spec.Platforms, orchestrators.Platform{OS: "linux", Arch: "amd64"}) {
			continue
		}
		room := orchestrators.EmptyRoom(amountOf(node.Size), reservation(spec), node.Down)
		for w, r := range c.allReplicas {
			if r.NodeName == node.Name {
				room.Reserve(r.ID, reservation(w.spec), true)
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
