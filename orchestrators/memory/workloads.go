package memory

import (
	"context"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// CheckWorkload refuses the constraints that only one real platform has.
func (d *Driver) CheckWorkload(spec orchestrators.WorkloadSpec) error {
	portable := []orchestrators.NodeField{orchestrators.NodeID, orchestrators.NodeName, orchestrators.NodeOS, orchestrators.NodeArch, orchestrators.NodeLabel}
	for _, constraint := range spec.Constraints {
		if !slices.Contains(portable, constraint.Field) {
			return orchestrators.Invalid("constraints: %q cannot be tested here", constraint.Text)
		}
	}
	return spec.Check()
}

// CreateWorkload implements orchestrators.Workloads.
func (d *Driver) CreateWorkload(ctx context.Context, spec orchestrators.WorkloadSpec, count int) error {
	return d.request(ctx, func(in *installation) error {
		if in.workload(spec.ID) != nil {
			return orchestrators.Errorf(orchestrators.ErrConflict, "workload %s exists", spec.ID)
		}
		for _, mount := range spec.Secrets {
			if _, exists := in.secrets[mount.ID]; !exists {
				return orchestrators.Errorf(orchestrators.ErrNotFound, "secret %s does not exist", mount.Name)
			}
		}
		w := &workload{spec: spec, failures: map[int]int{}}
		in.workloads = append(in.workloads, w)
		d.setCount(w, count)
		return nil
	})
}

// ScaleWorkload implements orchestrators.Workloads.
func (d *Driver) ScaleWorkload(ctx context.Context, id orchestrators.WorkloadID, version orchestrators.Version, count int) error {
	return d.request(ctx, func(in *installation) error {
		w := in.workload(id)
		if w == nil {
			return orchestrators.Errorf(orchestrators.ErrNotFound, "no workload %s", id)
		}
		if w.version != version {
			return orchestrators.Errorf(orchestrators.ErrConflict, "workload %s has changed", id)
		}
		d.setCount(w, count)
		return nil
	})
}

// RemoveWorkload implements orchestrators.Workloads.
func (d *Driver) RemoveWorkload(ctx context.Context, id orchestrators.WorkloadID) error {
	return d.request(ctx, func(in *installation) error {
		if w := in.workload(id); w != nil {
			d.setCount(w, 0)
			w.removed = true
		}
		return nil
	})
}

func (d *Driver) setCount(w *workload, count int) {
	c := d.cluster
	if c.config.Changed != nil {
		c.config.Changed(w.spec.ID, w.version == 0)
	}
	wanted := w.wanted()
	if excess := len(wanted) - count; excess > 0 {
		candidates := d.MayStop(w.report(), count)
		if len(candidates) > excess {
			// Of the two that are tied, either stays.
			stays := c.random.IntN(2)
			candidates = slices.Delete(candidates, stays, stays+1)
		}
		for _, r := range wanted {
			if slices.Contains(candidates, r.ID) {
				c.stop(w, r)
			}
		}
	}
	w.count, w.version = count, c.nextVersion()
	c.touch(w)
}

// ListWorkloads implements orchestrators.Workloads.
func (d *Driver) ListWorkloads(ctx context.Context, owners ...orchestrators.Owner) (workloads []orchestrators.Workload, err error) {
	err = d.request(ctx, func(in *installation) error {
		workloads = in.list(owners)
		return nil
	})
	return workloads, err
}

// MayStop names the highest slots. With UncertainStops they are tied in pairs, and it names both of a pair.
func (d *Driver) MayStop(w orchestrators.Workload, count int) []orchestrators.ReplicaID {
	wanted := slices.DeleteFunc(slices.Clone(w.Replicas), func(r orchestrators.Replica) bool { return r.State == orchestrators.Stopping })
	if count >= len(wanted) {
		return nil
	}
	slices.SortFunc(wanted, func(a, b orchestrators.Replica) int { return a.Slot - b.Slot })
	if d.cluster.config.UncertainStops {
		count -= count % 2
	}
	var ids []orchestrators.ReplicaID
	for _, r := range wanted[count:] {
		ids = append(ids, r.ID)
	}
	return ids
}

// Room implements orchestrators.Workloads.
func (d *Driver) Room(ctx context.Context, spec orchestrators.WorkloadSpec) (rooms []orchestrators.NodeRoom, err error) {
	err = d.request(ctx, func(*installation) error {
		_, rooms = d.cluster.room(spec)
		return nil
	})
	return rooms, err
}

// Spec returns what a workload was made from.
func (d *Driver) Spec(id orchestrators.WorkloadID) (spec orchestrators.WorkloadSpec) {
	d.cluster.change(func() {
		if w := d.installation.workload(id); w != nil {
			spec = w.spec
		}
	})
	return spec
}

func (in *installation) workload(id orchestrators.WorkloadID) *workload {
	for _, w := range in.workloads {
		if w.spec.ID == id && !w.removed {
			return w
		}
	}
	return nil
}

func (in *installation) list(owners []orchestrators.Owner) []orchestrators.Workload {
	var workloads []orchestrators.Workload
	for _, w := range in.workloads {
		if !w.removed && (len(owners) == 0 || slices.Contains(owners, w.spec.ID.Owner())) {
			workloads = append(workloads, w.report())
		}
	}
	return workloads
}

func (w *workload) report() orchestrators.Workload {
	out := orchestrators.Workload{ID: w.spec.ID, Version: w.version, Count: w.count, Unplaced: w.unplaced}
	out.SetExits(slices.Clone(w.exits))
	for _, r := range w.replicas {
		out.Replicas = append(out.Replicas, r.Replica)
	}
	for _, failures := range w.failures {
		out.Failures = max(out.Failures, failures)
	}
	return out
}
