package conformance

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func (r *rig) spec(id orchestrators.WorkloadID, image string) orchestrators.WorkloadSpec {
	return orchestrators.WorkloadSpec{
		ID: id, Image: image, Port: 8080, StartGrace: time.Minute, StopGrace: 5 * time.Second,
		Health: orchestrators.Probe{Path: "/_/health", Period: 5 * time.Second, Timeout: 3 * time.Second, FailureThreshold: 3},
	}
}

func (r *rig) awaitWorkload(id orchestrators.WorkloadID, what string, done func(orchestrators.Workload) bool) (w orchestrators.Workload) {
	r.Helper()
	r.await(what, func() bool {
		listed := must.Value(r.driver.ListWorkloads(r.Context(), id.Owner()))
		if len(listed) != 1 {
			r.Fatalf("%s has the workloads %+v", id.Owner(), listed)
		}
		w = listed[0]
		return done(w)
	})
	return w
}

func (r *rig) awaitRunning(id orchestrators.WorkloadID, count int) orchestrators.Workload {
	r.Helper()
	return r.awaitWorkload(id, "every replica to run", func(w orchestrators.Workload) bool {
		return w.Count == count && len(w.Replicas) == count &&
			!slices.ContainsFunc(w.Replicas, func(replica orchestrators.Replica) bool { return replica.State != orchestrators.Running })
	})
}

func has(w orchestrators.Workload, id orchestrators.ReplicaID) bool {
	return slices.ContainsFunc(w.Replicas, func(replica orchestrators.Replica) bool { return replica.ID == id })
}

func onlyTheCountChanges(r *rig) {
	ctx, spec := r.Context(), r.spec("count-aaaaaa", r.images.Serving)
	must.OK(r.T, r.driver.CreateWorkload(ctx, r.spec("bystander-aaaaaa", r.images.Serving), 0))
	must.OK(r.T, r.driver.CreateWorkload(ctx, spec, 0))
	r.want("an ID used twice", r.driver.CreateWorkload(ctx, spec, 1), orchestrators.ErrConflict)

	asleep := r.awaitRunning(spec.ID, 0)
	must.OK(r.T, r.driver.ScaleWorkload(ctx, spec.ID, asleep.Version, 1))
	r.want("a stale scale", r.driver.ScaleWorkload(ctx, spec.ID, asleep.Version, 3), orchestrators.ErrConflict)
	one := r.awaitRunning(spec.ID, 1)
	if first := one.Replicas[0]; !first.Addr.IsValid() || first.NodeName == "" || first.CreatedAt.IsZero() {
		r.Errorf("a running replica reads %+v", first)
	}
	must.OK(r.T, r.driver.ScaleWorkload(ctx, spec.ID, one.Version, 2))
	if two := r.awaitRunning(spec.ID, 2); !has(two, one.Replicas[0].ID) {
		r.Errorf("a higher count replaced the replica: %+v, then %+v", one, two)
	}

	must.OK(r.T, r.driver.RemoveWorkload(ctx, spec.ID))
	must.OK(r.T, r.driver.RemoveWorkload(ctx, spec.ID))
	r.want("scaling a removed workload", r.driver.ScaleWorkload(ctx, spec.ID, one.Version, 1), orchestrators.ErrNotFound)
	if left := must.Value(r.driver.ListWorkloads(ctx)); len(left) != 1 || left[0].ID != "bystander-aaaaaa" {
		r.Errorf("after the removal there are %+v", left)
	}
}

func lowerCountStopsWhatMayStopSays(r *rig) {
	spec := r.spec("lower-aaaaaa", r.images.Serving)
	must.OK(r.T, r.driver.CreateWorkload(r.Context(), spec, 4))
	before := r.awaitRunning(spec.ID, 4)
	for _, count := range []int{3, 1, 0} {
		named := r.driver.MayStop(before, count)
		must.OK(r.T, r.driver.ScaleWorkload(r.Context(), spec.ID, before.Version, count))
		after := r.awaitRunning(spec.ID, count)
		for _, replica := range before.Replicas {
			if has(after, replica.ID) == slices.Contains(named, replica.ID) {
				r.Errorf("MayStop named %q of %+v, and %+v are left", named, before.Replicas, after.Replicas)
			}
		}
		if before = after; after.LastFailure != nil {
			r.Errorf("a stop counts as the failure %+v", after.LastFailure)
		}
	}
}

func failuresAreExplained(r *rig) {
	must.OK(r.T, r.driver.CreateWorkload(r.Context(), r.spec("exiting-aaaaaa", r.images.Exiting), 1))
	must.OK(r.T, r.driver.CreateWorkload(r.Context(), r.spec("missing-aaaaaa", r.images.Missing), 1))

	exiting := r.awaitWorkload("exiting-aaaaaa", "a second failure", func(w orchestrators.Workload) bool { return w.Failures >= 2 })
	if fault := exiting.LastFailure; fault.Kind != orchestrators.Exited || fault.ExitCode != 3 {
		r.Errorf("exit code 3 reads %+v", fault)
	}
	if exit := exiting.Exits[len(exiting.Exits)-1]; exit.Fault != *exiting.LastFailure || exit.Replica == "" || exit.NodeName == "" || exit.At.IsZero() {
		r.Errorf("the last exit is %+v", exit)
	}
	missing := r.awaitWorkload("missing-aaaaaa", "a failed pull", func(w orchestrators.Workload) bool { return w.LastFailure != nil })
	// Before Docker 29.7, Swarm does not say why a pull failed.
	if fault := missing.LastFailure; fault.Kind != orchestrators.ImageMissing && fault.Kind != orchestrators.PullFailed {
		r.Errorf("a missing image reads %+v", fault)
	}
}

var nowhere = []orchestrators.Constraint{{Field: orchestrators.NodeName, Operator: orchestrators.Equal, Value: "nowhere"}}

func lackOfPlaceIsExplained(r *rig) {
	huge, unmatched := r.spec("huge-aaaaaa", r.images.Serving), r.spec("unmatched-aaaaaa", r.images.Serving)
	huge.Requests.MemoryBytes, unmatched.Constraints = 8<<40, nowhere
	for kind, spec := range map[orchestrators.FaultKind]orchestrators.WorkloadSpec{orchestrators.NoRoom: huge, orchestrators.NoNode: unmatched} {
		must.OK(r.T, r.driver.CreateWorkload(r.Context(), spec, 1))
		w := r.awaitWorkload(spec.ID, "a reason", func(w orchestrators.Workload) bool { return w.Unplaced != nil })
		if w.Unplaced.Kind != kind {
			r.Errorf("%s reads %+v, want %s", spec.ID, w.Unplaced, kind)
		}
	}
}

func room(r *rig) {
	spec := r.spec("room-aaaaaa", r.images.Serving)
	spec.Requests.MemoryBytes = 256 << 20
	must.OK(r.T, r.driver.CreateWorkload(r.Context(), spec, 1))
	replica := r.awaitRunning(spec.ID, 1).Replicas[0]
	if all := must.Value(r.driver.Room(r.Context(), spec)); len(all) != 2 {
		r.Errorf("without constraints the room is %+v, want two nodes", all)
	}

	spec.Constraints = []orchestrators.Constraint{{Field: orchestrators.NodeName, Operator: orchestrators.Equal, Value: replica.NodeName}}
	own := must.Value(r.driver.Room(r.Context(), spec))
	if len(own) != 1 || own[0].Need.Memory == 0 || own[0].Held[replica.ID] != own[0].Need || own[0].Free.Memory > own[0].Total.Memory-own[0].Need.Memory {
		r.Errorf("on the node of %s the room is %+v", replica.ID, own)
	}
	spec.Constraints = nowhere
	if none := must.Value(r.driver.Room(r.Context(), spec)); len(none) > 0 {
		r.Errorf("where no node matches the room is %+v", none)
	}
}
