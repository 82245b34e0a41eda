package reconcile

import (
	"time"

	"github.com/faas-caravan/faas-caravan/provider/decide/events"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

// announce puts what a stored plan changed in the log and in the events.
func (l *loop) announce(before *record.Function, plan rollout.Plan) {
	logger, next := l.Logger.With("function", before.ID.String()), plan.Function
	if next == nil {
		logger.Info("removed")
		return
	}
	l.Events.Add(next, events.OfPlan(before, plan, l.scaler.Basis(), time.Now()))
	if next.Replicas != before.Replicas {
		logger.Info("scaled", "from", before.Replicas, "to", next.Replicas)
	}
	if plan.Started != "" {
		logger.Info("rollout started", "cause", plan.Started)
	}
	if next.Rollout.FellBack && !before.Rollout.FellBack {
		logger.Info("removing old replicas first, to make room")
	}
	if plan.Completed {
		logger.Info("rollout complete", "revision", next.ServingRevision())
		l.RolloutEnded(report.Complete)
	}
	if plan.Failed != nil {
		logger.Warn("rollout failed", "reason", plan.Failed.Reason)
		l.RolloutEnded(report.Failed)
	}
	for _, id := range plan.Adopted {
		logger.Warn("a workload has more replicas than it was given; putting it right", "workload", id)
	}
}

// noteCounts remembers the counts of workloads that are as their record says.
func (l *loop) noteCounts(snapshot track.Snapshot) {
	clear(l.lastCounts)
	l.countedAt = snapshot.Version
	for id, seen := range snapshot.Observed {
		if w := snapshot.Wanted(id); w != nil && w.Count == seen.Count {
			l.lastCounts[id] = seen.Count
		}
	}
}

// keepCounts carries them over this loop's own write of the record, so that a change by hand just after it is still told.
func (l *loop) keepCounts(snapshot track.Snapshot, plan rollout.Plan) {
	stored := l.Store.Functions.Cached(string(l.function.Owner))
	if stored.Value == plan.Function && l.countedAt == snapshot.Version {
		l.countedAt = stored.Version
	}
}

// announceRepairs logs the writes that undo a change made by hand.
func (l *loop) announceRepairs(snapshot track.Snapshot, plan rollout.Plan) {
	// Under a newer record, another provider may have made the change.
	if snapshot.Version != l.countedAt {
		clear(l.lastCounts)
	}
	for _, w := range plan.Create {
		if _, existed := l.lastCounts[w.ID]; existed {
			l.Logger.Warn("a workload was removed by hand; putting it right", "function", l.name(), "workload", w.ID)
		}
	}
	for _, scale := range plan.Scale {
		if count, known := l.lastCounts[scale.ID]; known && count == scale.To && scale.From < count {
			l.Logger.Warn("a workload was scaled down by hand; putting it right", "function", l.name(), "workload", scale.ID)
		}
	}
	for _, id := range plan.Remove {
		if snapshot.Wanted(id) == nil {
			l.Logger.Warn("removing a workload that no function has", "workload", id)
		}
	}
	clear(l.lastCounts)
}
