package orchestrators

// Amount is memory and CPU in units of the driver's choice, and GPUs.
type Amount struct {
	Memory, CPU int64
	GPUs        GPUs
}

// Plus returns a + b.
func (a Amount) Plus(b Amount) Amount {
	return Amount{Memory: a.Memory + b.Memory, CPU: a.CPU + b.CPU, GPUs: a.GPUs.Plus(b.GPUs)}
}

// Minus returns a - b, which is negative on an overbooked node.
func (a Amount) Minus(b Amount) Amount {
	return a.Plus(Amount{Memory: -b.Memory, CPU: -b.CPU, GPUs: GPUs{Nvidia: -b.GPUs.Nvidia, AMD: -b.GPUs.AMD}})
}

// Covers reports whether a is enough for need. Even a negative amount is enough for none.
func (a Amount) Covers(need Amount) bool {
	return max(a.Memory, 0) >= need.Memory && max(a.CPU, 0) >= need.CPU &&
		max(a.GPUs.Nvidia, 0) >= need.GPUs.Nvidia && max(a.GPUs.AMD, 0) >= need.GPUs.AMD
}

// NodeRoom is the room on one node.
type NodeRoom struct {
	// Closed says that the node takes no replica for now: it is down or drained.
	Closed bool
	// Need is what one replica of the spec would reserve here.
	Need        Amount
	Total, Free Amount
	// Held is what each replica of the installation on this node reserves.
	Held map[ReplicaID]Amount
}

// EmptyRoom returns the room on a node where nothing is reserved yet.
func EmptyRoom(total, need Amount, closed bool) NodeRoom {
	return NodeRoom{Closed: closed, Need: need, Total: total, Free: total, Held: map[ReplicaID]Amount{}}
}

// Reserve counts what a task holds. own says that it is a replica of the installation.
func (r *NodeRoom) Reserve(id ReplicaID, held Amount, own bool) {
	r.Free = r.Free.Minus(held)
	if own {
		r.Held[id] = held
	}
}

// Fits reports whether the node could take a replica once those that are leaving have gone.
func (r NodeRoom) Fits(leaving ...ReplicaID) bool {
	free := r.Free
	for _, id := range leaving {
		free = free.Plus(r.Held[id])
	}
	return !r.Closed && free.Covers(r.Need)
}

// FitsWhenEmpty reports whether the node could take a replica if it were up and empty.
func (r NodeRoom) FitsWhenEmpty() bool { return r.Total.Covers(r.Need) }
