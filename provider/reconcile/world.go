package reconcile

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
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

// world gathers what a step needs to know.
func (l *loop) world(ctx context.Context, snapshot track.Snapshot) (rollout.World, error) {
	f := snapshot.Record
	world := rollout.World{
		ConnectedSince: l.Tracker.ConnectedSince(), Youngest: l.Peers.Youngest(), Workloads: snapshot.Observed, MayStop: l.Driver.MayStop,
		Inputs: l.inputs(f), Drained: l.drained(ctx, snapshot), Refused: l.refused, HoldTimeout: l.HoldTimeout, CallLimit: l.CallLimit,
	}
	if l.loginErr != nil && f.Target == "" {
		return world, l.loginErr
	}
	if rollout.NeedsRoom(f, snapshot.Observed) {
		var err error
		if world.RoomKnown, err = l.measureRoom(ctx, snapshot); err != nil {
			return world, err
		}
		world.Room = l.room.nodes
	}

	if f.Live() && f.OnTrial() {
		others := l.Peers.Share(l.function.Owner)
		world.Evidence, world.EvidencePartial = peers.Evidence(f, append(others.Outcomes, l.function.Outcomes())), others.Partial
	}

	world.Now = time.Now().UTC()
	switch {
	case snapshot.Load.Held == 0 || len(snapshot.Available) > 0:
		l.heldSince = time.Time{}
	case l.heldSince.IsZero():
		l.heldSince = time.Now()
	default:
		world.HeldFor = time.Since(l.heldSince)
	}
	return world, nil
}

func (l *loop) inputs(f *record.Function) map[int]record.Inputs {
	byRevision := map[int]record.Inputs{}
	l.loginErr = nil
	if !f.Live() {
		return nil
	}
	for _, revision := range f.CurrentRevisions() {
		found, err := l.Inputs.For(f, revision)
		if l.loginErr = cmp.Or(l.loginErr, err); err == nil || revision.Number <= f.Observed {
			byRevision[revision.Number] = found
		}
	}
	return byRevision
}

// drained returns the shrinking workloads whose withdrawn replicas have no call at any provider.
func (l *loop) drained(ctx context.Context, snapshot track.Snapshot) map[orchestrators.WorkloadID]bool {
	if snapshot.Record == nil {
		return nil
	}
	drained := map[orchestrators.WorkloadID]bool{}
	for _, w := range snapshot.Record.Workloads {
		lowered := w.Phase == record.Lowering && snapshot.Observed[w.ID].Count <= w.Count
		if w.Shrinking() && !lowered && !slices.Contains(l.function.Undrained(), w.ID) {
			drained[w.ID] = true
		}
	}
	if len(drained) == 0 {
		return nil
	}
	elsewhere, err := l.Peers.Undrained(ctx, snapshot.Record, snapshot.Version)
	if err != nil {
		l.Logger.Debug("a drain waits for another provider", "function", snapshot.Record.ID, "error", err)
		return nil
	}
	for _, id := range elsewhere {
		delete(drained, id)
	}
	return drained
}

// measureRoom reports whether l.room describes the same moment as the snapshot.
func (l *loop) measureRoom(ctx context.Context, snapshot track.Snapshot) (bool, error) {
	if l.room.version == snapshot.Version && time.Since(l.room.at) < roomLife && reflect.DeepEqual(l.room.workloads, snapshot.Observed) {
		return true, nil
	}
	f := snapshot.Record
	target := f.Workload(f.Target)
	nodes, err := l.Driver.Room(ctx, inputs.WorkloadSpec(f.ID, f.Revision(target.Revision), *target))
	if err != nil {
		return false, err
	}
	// A replica that was placed or stopped meanwhile would be counted twice, or not at all.
	if err := l.Tracker.ReadWorkloads(ctx, l.function.Owner); err != nil {
		return false, err
	}
	if !reflect.DeepEqual(l.function.Snapshot().Observed, snapshot.Observed) {
		return false, nil
	}
	l.room = measuredRoom{at: time.Now(), version: snapshot.Version, workloads: snapshot.Observed, nodes: nodes}
	return true, nil
}
