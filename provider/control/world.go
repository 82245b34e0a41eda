package control

import (
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// roomLife is how long a measure of room is used while the function's own replicas stay as they were.
const roomLife = time.Second

// measuredRoom is the target's room while the function had this record and these workloads.
type measuredRoom struct {
	at        time.Time
	version   orchestrators.Version
	workloads map[orchestrators.WorkloadID]rollout.Observed
	nodes     []orchestrators.NodeRoom
}

// autoscale returns the record with the count that the load asks for.
func (l *loop) autoscale(now view.Snapshot) *record.Function {
	f, at := now.Value, time.Now()
	if !f.Live() {
		(*local)(l.Control).setLoad(l.function.Owner, scaling.Load{}, false)
		return f
	}
	load := scaling.Load{Idle: pace.Forever}
	load.RPS, load.Concurrency = l.meter.Read(scaling.Totals{At: at, Calls: now.Load.Calls, Busy: now.Load.CallTime})
	if !now.Load.LastActive.IsZero() {
		load.Idle = at.Sub(now.Load.LastActive)
	}
	(*local)(l.Control).setLoad(l.function.Owner, load, f.Replicas > 0 && !now.Load.LastActive.IsZero())
	others := l.Peers.Share(l.function.Owner)
	l.function.ShareWith(others.Senders)

	// Whoever raised the count may be waiting to call until a replica is available.
	starting := now.Available == 0 && at.Sub(f.ScaledAt) < l.config.HoldTimeout
	count := l.scaler.Decide(at, scaling.State{
		Policy: f.Scaling(), Replicas: f.Replicas, ScaledAt: f.ScaledAt,
		Load: load.Plus(others.Load), Held: now.Load.Held > 0, Uncertain: others.Partial || starting,
	})
	if count == f.Replicas {
		return f
	}
	scaled := f.Clone()
	if scaled.Replicas = count; count > f.Replicas {
		scaled.ScaledAt = at.UTC()
	}
	return scaled
}

// world gathers what a step needs to know.
func (l *loop) world(ctx context.Context, now view.Snapshot, f *record.Function) (rollout.World, error) {
	world := rollout.World{
		InTouchSince: l.view.InTouchSince(), Workloads: now.Workloads, MayStop: l.config.Driver.MayStop,
		Inputs:  func(revision *record.Revision) record.Inputs { return l.inputs(f, revision) },
		Drained: l.drained(ctx, now), Refused: l.refused, HoldTimeout: l.config.HoldTimeout, CallLimit: l.config.CallLimit,
	}
	if rollout.NeedsRoom(f, now.Workloads) {
		var err error
		if world.RoomKnown, err = l.measureRoom(ctx, now); err != nil {
			return world, err
		}
		world.Room = l.room.nodes
	}

	world.Now = time.Now().UTC()
	if now.Load.Held == 0 || now.Available > 0 {
		l.starvedSince = time.Time{}
	} else if l.starvedSince.IsZero() {
		l.starvedSince = time.Now()
	} else {
		world.Starved = time.Since(l.starvedSince)
	}
	return world, nil
}

// drained returns the draining workloads whose withdrawn replicas have no call at any provider.
func (l *loop) drained(ctx context.Context, now view.Snapshot) map[orchestrators.WorkloadID]bool {
	if now.Value == nil {
		return nil
	}
	var drained map[orchestrators.WorkloadID]bool
	for _, w := range now.Value.Workloads {
		lowered := w.Drain.Committed && now.Workloads[w.ID].Count <= w.Count
		if w.Draining() && !lowered && !slices.Contains(l.function.Busy(), w.ID) {
			if drained == nil {
				drained = map[orchestrators.WorkloadID]bool{}
			}
			drained[w.ID] = true
		}
	}
	if len(drained) == 0 {
		return nil
	}
	busy, err := l.Peers.Busy(ctx, l.function.Owner, now.Version)
	if err != nil {
		l.config.Logger.Debug("a drain waits for another provider", "function", now.Value.ID, "error", err)
		return nil
	}
	for _, id := range busy {
		delete(drained, id)
	}
	return drained
}

// measureRoom reports whether l.room describes the same moment as the snapshot.
func (l *loop) measureRoom(ctx context.Context, now view.Snapshot) (bool, error) {
	if l.room.version == now.Version && time.Since(l.room.at) < roomLife && reflect.DeepEqual(l.room.workloads, now.Workloads) {
		return true, nil
	}
	f := now.Value
	target := f.Workload(f.Target)
	nodes, err := l.config.Driver.Room(ctx, l.workloadSpec(f.ID, f.Revision(target.Revision), *target))
	if err != nil {
		return false, err
	}
	// A replica that was placed or stopped meanwhile would be counted twice, or not at all.
	if err := l.view.Read(ctx, l.function.Owner); err != nil {
		return false, err
	}
	if !reflect.DeepEqual(l.function.Snapshot().Workloads, now.Workloads) {
		return false, nil
	}
	l.room = measuredRoom{at: time.Now(), version: now.Version, workloads: now.Workloads, nodes: nodes}
	return true, nil
}
