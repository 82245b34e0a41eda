package reconcile

import (
	"time"

	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

// measureLoad returns this provider's load on the function, and reports it to the others.
func (l *loop) measureLoad(snapshot track.Snapshot) scaling.Load {
	now, calls := time.Now(), snapshot.Load
	load := scaling.Load{Idle: pace.Forever}
	load.RPS, load.Concurrency = l.meter.Read(scaling.Totals{At: now, Calls: calls.Calls, OpenTime: calls.CallTime})
	if !calls.LastActive.IsZero() {
		load.Idle = now.Sub(calls.LastActive)
	}
	if f := snapshot.Record; f.Live() && (f.Replicas > 0 || f.OnTrial()) && !calls.LastActive.IsZero() {
		l.reportLoad(l.function.Owner, &peers.Load{Load: load, Outcomes: l.function.Outcomes()})
	} else {
		l.reportLoad(l.function.Owner, nil)
	}
	return load
}

// autoscale returns the record with the count that the load at all providers asks for.
func (l *loop) autoscale(snapshot track.Snapshot, load scaling.Load) *record.Function {
	f, now := snapshot.Record, time.Now()
	if !f.Live() {
		l.Usage.Follow(l.function.Owner, snapshot.View, pace.Forever, l.function.Changed)
		return f
	}
	all := l.Peers.Share(l.function.Owner)
	l.function.ShareWith(all.Senders)
	all.Count(load)
	l.Usage.Follow(l.function.Owner, snapshot.View, all.Load.Idle, l.function.Changed)

	// Whoever raised the count may be waiting to call until a replica is available.
	starting := len(snapshot.Available) == 0 && now.Sub(f.ScaledAt) < l.HoldTimeout
	// A sleeping function's new revision takes calls in its trial, which are then not held.
	demand := snapshot.Load.Held > 0 || f.OnTrial() && snapshot.Load.LastActive.After(f.ScaledAt) && load.RPS > 0
	revision := f.InForce()
	backlog := scaling.Backlog{Concurrency: revision.Spec.Async().Concurrency}
	backlog.Calls, backlog.Since = l.Backlog(f.ID)
	count := l.scaler.Decide(now, scaling.State{
		Policy: revision.Spec.Scaling, MaxInflight: revision.Watchdog().MaxInflight, Replicas: f.Replicas, ScaledAt: f.ScaledAt,
		Load: all.Load, CPU: l.Usage.CPU(l.function.Owner), Backlog: backlog, Senders: all.Senders, Busiest: all.Busiest,
		Held: demand || snapshot.CallExpected, Uncertain: all.Partial || starting,
	})
	if count == f.Replicas {
		return f
	}
	scaled := f.Clone()
	if scaled.Replicas = count; count > f.Replicas {
		scaled.ScaledAt = now.UTC()
	}
	return scaled
}
