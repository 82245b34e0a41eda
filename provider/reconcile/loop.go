package reconcile

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

const (
	passTimeout = 10 * time.Second
	// heldPoll is how often replicas are read while calls wait for one.
	heldPoll = 20 * time.Millisecond
	// drainPoll is how often other providers are asked whether their calls have ended.
	drainPoll = 100 * time.Millisecond
)

// loop reconciles one function. What it remembers only saves work or steadies a
// decision: a new loop reaches the same end from the record and the platform.
type loop struct {
	*Reconciler
	function *track.Function

	// probed says that the first probes are in.
	probed bool
	meter  scaling.Meter
	scaler scaling.Scaler
	// seen is the view that the recorder was last shown.
	seen *view.View
	// heldSince is when calls began to wait with no replica available.
	heldSince time.Time
	pollAt    time.Time
	room      measuredRoom
	// refused holds why the platform would not make a workload.
	refused map[orchestrators.WorkloadID]string
	// loginErr is why the function's registry login cannot be had.
	loginErr error
	// lastCounts holds the count of each workload that was last seen or made to match its record, which was then at countedAt.
	lastCounts map[orchestrators.WorkloadID]int
	countedAt  orchestrators.Version
}

func newLoop(r *Reconciler, f *track.Function) *loop {
	return &loop{Reconciler: r, function: f, lastCounts: map[orchestrators.WorkloadID]int{}}
}

// run makes a pass whenever one is due, until nothing is left of the function.
func (l *loop) run(ctx context.Context) {
	defer l.reportLoad(l.function.Owner, nil)
	retry := pace.NewRetry()
	for wait := time.Duration(0); l.function.Changed.Wait(ctx, wait); {
		var err error
		if wait, err = l.pass(ctx); err == nil {
			retry.Reset()
			l.reportBlocker("its registry login is missing", l.loginErr)
			if wait == pace.Forever && l.Tracker.Forget(l.function) {
				return
			}
			continue
		}
		// A conflict is another writer getting there first, which the next pass takes in.
		if !errors.Is(err, orchestrators.ErrConflict) && ctx.Err() == nil {
			l.reportBlocker("the provider cannot get the orchestrator to start it", err)
		}
		wait = 0
		pace.Sleep(ctx, retry.NextBackOff())
	}
}

// pass makes one step, and returns the time after which another is due even if nothing changes.
func (l *loop) pass(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()

	snapshot, err := l.freshSnapshot(ctx)
	// Other providers hear of the load for as long as calls are routed, also in an outage.
	load := l.measureLoad(snapshot)
	if err != nil || snapshot.RecordErr != nil {
		return pace.UntilNext(scaling.Interval), err
	}
	if snapshot.View != l.seen {
		l.Events.See(l.seen, snapshot.View)
		l.seen = snapshot.View
	}
	// Replicas that have not been probed would be taken for dead.
	if l.probed = l.probed || snapshot.Probed(); !l.probed {
		return scaling.Interval, nil
	}

	scaled := l.autoscale(snapshot, load)
	world, err := l.world(ctx, snapshot)
	if err != nil {
		return 0, err
	}
	if renewed, err := l.renewLogins(ctx, snapshot, world); renewed || err != nil {
		return 0, err
	}
	plan := rollout.Step(scaled, world)
	unchanged := reflect.DeepEqual(plan.Function, snapshot.Record)
	if !unchanged {
		// Most passes change nothing, and this walks the whole record twice.
		record.ClearNewer(plan.Function, l.writableFormat())
		unchanged = reflect.DeepEqual(plan.Function, snapshot.Record)
	}
	if unchanged && !plan.Acts() {
		l.noteCounts(snapshot)
		return l.nextPass(snapshot), nil
	}

	if snapshot.Load.Held == 0 {
		if err := l.writeSlots.Acquire(ctx, 1); err != nil {
			return 0, orchestrators.NoAnswer(err)
		}
		defer l.writeSlots.Release(1)
	}
	defer l.keepCounts(snapshot, plan)
	return 0, l.apply(ctx, snapshot, plan)
}

func (l *loop) writableFormat() int { return l.Store.Functions.Writable(string(l.function.Owner)) }

// freshSnapshot returns the function with workloads that were read after its record.
func (l *loop) freshSnapshot(ctx context.Context) (track.Snapshot, error) {
	for {
		l.Tracker.Sync(l.function.Owner)
		snapshot := l.function.Snapshot()
		if snapshot.Fresh || snapshot.RecordErr != nil {
			return snapshot, nil
		}
		if err := l.Tracker.ReadWorkloads(ctx, l.function.Owner); err != nil {
			return snapshot, err
		}
	}
}

// nextPass returns how long a function with nothing to write can be left, and polls for what it waits on.
func (l *loop) nextPass(snapshot track.Snapshot) time.Duration {
	f := snapshot.Record
	if f == nil {
		return pace.Forever
	}
	wait := pace.Forever
	if f.Replicas > 0 || f.Target != f.Serving || len(f.Workloads) > 1 || f.Deleted || l.loginErr != nil && l.Inputs.SecretsChanged(f) {
		wait = pace.UntilNext(scaling.Interval)
	}
	if slices.ContainsFunc(f.Workloads, func(w record.Workload) bool { return w.Shrinking() }) {
		wait = min(wait, drainPoll)
	}
	if l.Cluster.HintsAtOnce || !awaitsPlatform(snapshot) {
		return wait
	}
	// The longer nothing has come of a write, the less a quick look gains. In the end the watch's hints suffice.
	poll := max(2*heldPoll, time.Since(snapshot.RecordAt)/20)
	if snapshot.Load.Held > 0 && len(snapshot.Available) == 0 {
		poll = max(heldPoll, poll/10)
	}
	if poll >= time.Second {
		return wait
	}
	if !time.Now().Before(l.pollAt) {
		l.Tracker.Poll(l.function.Owner)
		// Functions that poll at the same instants share one read.
		l.pollAt = time.Now().Add(pace.UntilNext(poll.Truncate(heldPoll)))
	}
	return min(wait, time.Until(l.pollAt))
}

// awaitsPlatform reports whether a replica is on its way to or from running.
func awaitsPlatform(snapshot track.Snapshot) bool {
	return slices.ContainsFunc(snapshot.Record.Workloads, func(w record.Workload) bool {
		replicas := snapshot.Observed[w.ID].Replicas
		return len(replicas) != w.Count ||
			slices.ContainsFunc(replicas, func(r orchestrators.Replica) bool { return r.State != orchestrators.Running })
	})
}

// reportBlocker puts err, which may be nil, in the status and the log. Callers are told only its kind.
func (l *loop) reportBlocker(kind string, err error) {
	var blocker rollout.Reason
	if err != nil {
		blocker = rollout.Reason{Kind: kind, Detail: err.Error()}
	}
	if blocker != l.function.Snapshot().Blocker {
		l.function.SetBlocker(blocker)
		if err != nil {
			l.Logger.Warn("will try again", "function", l.name(), "error", err)
		}
	}
}

func (l *loop) name() string {
	if f := l.function.Snapshot().Record; f != nil {
		return f.ID.String()
	}
	return string(l.function.Owner)
}
