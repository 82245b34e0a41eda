package control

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
)

const (
	passTimeout = 10 * time.Second
	// heldPoll is how often replicas are read while calls wait for one.
	heldPoll = 20 * time.Millisecond
	// drainPoll is how often other providers are asked whether their calls have ended.
	drainPoll = 100 * time.Millisecond
)

// loop tends one function. What it remembers only saves work or steadies a
// decision: a new loop reaches the same end from the record and the platform.
type loop struct {
	*Control
	function *view.Function

	meter        scaling.Meter
	scaler       scaling.Scaler
	starvedSince time.Time
	pollAt       time.Time
	// refused holds why the platform would not make a workload.
	refused map[orchestrators.WorkloadID]string
	// settled holds the count of each workload that was last seen or made to match its record.
	settled map[orchestrators.WorkloadID]int
	room    measuredRoom
	// begun says that the first probes are in.
	begun bool
}

func (c *Control) tend(ctx context.Context, f *view.Function) {
	select {
	case <-c.loaded:
	case <-ctx.Done():
		return
	}
	l := loop{Control: c, function: f, settled: map[orchestrators.WorkloadID]int{}}
	defer (*local)(c).setLoad(f.Owner, scaling.Load{}, false)
	retry, lastError := pace.NewRetry(), ""
	for wait := time.Duration(0); f.Changed.Wait(ctx, wait); {
		var err error
		if wait, err = l.pass(ctx); err == nil {
			retry.Reset()
			if lastError != "" {
				lastError = ""
				f.SetObstacle("")
			}
			if wait == pace.Forever && c.view.Forget(f) {
				return
			}
			continue
		}
		// A conflict is another writer getting there first, which the next pass takes in.
		if !errors.Is(err, orchestrators.ErrConflict) && err.Error() != lastError && ctx.Err() == nil {
			lastError = err.Error()
			f.SetObstacle(lastError)
			c.config.Logger.Warn("will try again", "function", l.name(), "error", err)
		}
		wait = 0
		pace.Sleep(ctx, retry.NextBackOff())
	}
}

// pass makes one step, and returns the time after which another is due even if nothing changes.
func (l *loop) pass(ctx context.Context) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, passTimeout)
	defer cancel()

	now := l.function.Snapshot()
	if now.Err != nil {
		return pace.Forever, nil
	}
	if !now.Fresh {
		return 0, l.view.Read(ctx, l.function.Owner)
	}
	// Replicas that have not been probed would be taken for dead.
	if l.begun = l.begun || now.Probed; !l.begun {
		return scaling.Interval, nil
	}

	scaled := l.autoscale(now)
	world, err := l.world(ctx, now, scaled)
	if err != nil {
		return 0, err
	}
	plan := rollout.Step(scaled, world)
	if !plan.Acts() && reflect.DeepEqual(plan.Function, now.Value) {
		l.noteSettled(now)
		return l.rest(now), nil
	}
	if now.Load.Held > 0 {
		return 0, l.apply(ctx, now, plan)
	}
	return 0, holding(ctx, l.writeSlots, 1, func() error { return l.apply(ctx, now, plan) })
}

// rest returns how long a function with nothing to write can be left, and polls for what it waits on.
func (l *loop) rest(now view.Snapshot) time.Duration {
	f := now.Value
	if f == nil {
		return pace.Forever
	}
	wait := pace.Forever
	if f.Replicas > 0 || f.Target != f.Serving || len(f.Workloads) > 1 || f.Deleted {
		wait = pace.UntilNext(scaling.Interval)
	}
	if slices.ContainsFunc(f.Workloads, func(w record.Workload) bool { return w.Draining() }) {
		wait = min(wait, drainPoll)
	}
	if l.config.Cluster.HintsAtOnce || !awaitsPlatform(now) {
		return wait
	}
	// The longer nothing has come of a write, the less a quick look gains. In the end the watch's hints suffice.
	poll := max(2*heldPoll, time.Since(now.RecordAt)/20)
	if now.Load.Held > 0 && now.Available == 0 {
		poll = max(heldPoll, poll/10)
	}
	if poll >= time.Second {
		return wait
	}
	if !time.Now().Before(l.pollAt) {
		l.view.Poll(l.function)
		// Functions that poll at the same instants share one read.
		l.pollAt = time.Now().Add(pace.UntilNext(poll.Truncate(heldPoll)))
	}
	return min(wait, time.Until(l.pollAt))
}

// awaitsPlatform reports whether a replica is on its way to or from running.
func awaitsPlatform(now view.Snapshot) bool {
	return slices.ContainsFunc(now.Value.Workloads, func(w record.Workload) bool {
		replicas := now.Workloads[w.ID].Replicas
		return len(replicas) != w.Count ||
			slices.ContainsFunc(replicas, func(r orchestrators.Replica) bool { return r.State != orchestrators.Running })
	})
}

func (l *loop) name() string {
	if f := l.function.Snapshot().Value; f != nil {
		return f.ID.String()
	}
	return string(l.function.Owner)
}
