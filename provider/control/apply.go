package control

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// errOvertaken says that a plan rested on something that has since changed.
var errOvertaken = orchestrators.Errorf(orchestrators.ErrConflict, "the function changed meanwhile")

// apply stores a plan's record, or checks that it is still the stored one, and only then writes to the workloads.
func (l *loop) apply(ctx context.Context, now view.Snapshot, plan rollout.Plan) error {
	if reflect.DeepEqual(plan.Function, now.Value) {
		stored, err := l.store.Functions.Read(ctx, string(l.function.Owner))
		if err != nil || stored.Version != now.Version {
			return err
		}
	} else if err := l.save(ctx, now, plan); err != nil {
		return err
	}
	if !plan.Acts() {
		return nil
	}

	defer l.function.Invalidate()
	l.noteTampering(now, plan)
	var err error
	for _, scale := range plan.Scale {
		scaleErr := l.config.Driver.ScaleWorkload(ctx, scale.ID, scale.Version, scale.To)
		if err = errors.Join(err, scaleErr); scaleErr == nil {
			l.settled[scale.ID] = scale.To
		}
	}
	for _, w := range plan.Create {
		err = errors.Join(err, l.create(ctx, plan.Function, w))
	}
	for _, id := range plan.Remove {
		err = errors.Join(err, l.config.Driver.RemoveWorkload(ctx, id))
	}
	return err
}

func (l *loop) save(ctx context.Context, now view.Snapshot, plan rollout.Plan) error {
	next := plan.Function
	if next != nil {
		for _, w := range next.Workloads {
			if now.Value.Workload(w.ID) != nil {
				continue
			}
			if changed, err := l.rereadInputs(ctx, now.Value, next, w); err != nil || changed {
				return cmp.Or(err, errOvertaken)
			}
		}
		if plan.Failed != nil {
			next.LastOutput = logs.Last(ctx, l.config.Driver, plan.Failed.Workload)
			if err := next.Fit(orchestrators.MaxRecordBytes); err != nil {
				return err
			}
		}
	}
	if err := l.store.Functions.Swap(ctx, string(l.function.Owner), now.Version, next); err != nil {
		return err
	}
	if slices.ContainsFunc(now.Value.Workloads, func(w record.Workload) bool { return w.Retired && len(w.Inputs.Secrets) > 0 }) {
		l.sweepDue.Raise()
	}
	l.announce(now, plan)
	return nil
}

func (l *loop) create(ctx context.Context, f *record.Function, w record.Workload) error {
	revision := f.Revision(w.Revision)
	workload := l.workloadSpec(f.ID, revision, w)
	var err error
	if workload.Login, err = l.config.Images.Login(revision.Spec.Image); err != nil {
		return err
	}
	if w.ID == f.Target && loginDigest(f, workload.Login) != w.Inputs.Login {
		// The provider whose credentials count will make it, or replace it.
		return errOvertaken
	}

	if i := slices.IndexFunc(w.Inputs.Secrets, func(m orchestrators.SecretMount) bool { return m.ID == "" }); i >= 0 {
		err = orchestrators.Invalid("secret %s does not exist", w.Inputs.Secrets[i].Name)
	} else {
		err = l.config.Driver.CreateWorkload(ctx, workload, w.Count)
	}
	if errors.Is(err, orchestrators.ErrNotFound) {
		// A value is removed as soon as it is replaced, so look for its successor before giving up.
		if changed, readErr := l.rereadSecrets(ctx, f, w); readErr != nil || changed {
			return cmp.Or(readErr, errOvertaken)
		}
	} else if !errors.Is(err, orchestrators.ErrInvalid) {
		return err
	}
	l.refused = map[orchestrators.WorkloadID]string{w.ID: err.Error()}
	return err
}

// announce logs what a stored plan changed.
func (l *loop) announce(now view.Snapshot, plan rollout.Plan) {
	logger, next := l.config.Logger.With("function", now.Value.ID.String()), plan.Function
	if next == nil {
		logger.Info("removed")
		return
	}
	if next.Replicas != now.Value.Replicas {
		logger.Info("scaled", "from", now.Value.Replicas, "to", next.Replicas)
	}
	if plan.Started != "" {
		logger.Info("rollout started", "cause", plan.Started)
	}
	if next.Rollout.FellBack && !now.Value.Rollout.FellBack {
		logger.Info("removing old replicas first, to make room")
	}
	if plan.Completed {
		logger.Info("rollout complete", "revision", next.ServingRevision())
		l.config.RolloutEnded(report.Complete)
	}
	if plan.Failed != nil {
		logger.Warn("rollout failed", "reason", plan.Failed.Reason)
		l.config.RolloutEnded(report.Failed)
	}
	for _, id := range plan.Adopted {
		logger.Warn("a workload has more replicas than it was given; putting it right", "workload", id)
	}
}

// noteSettled remembers the counts of workloads that are as their record says.
func (l *loop) noteSettled(now view.Snapshot) {
	clear(l.settled)
	for id, seen := range now.Workloads {
		if w := now.Value.Workload(id); w != nil && w.Count == seen.Count {
			l.settled[id] = seen.Count
		}
	}
}

// noteTampering logs the writes that undo someone else's.
func (l *loop) noteTampering(now view.Snapshot, plan rollout.Plan) {
	for _, w := range plan.Create {
		if _, existed := l.settled[w.ID]; existed {
			l.config.Logger.Warn("a workload was removed by hand; putting it right", "function", l.name(), "workload", w.ID)
		}
	}
	for _, scale := range plan.Scale {
		if count, known := l.settled[scale.ID]; known && count == scale.To && scale.From < count {
			l.config.Logger.Warn("a workload was scaled down by hand; putting it right", "function", l.name(), "workload", scale.ID)
		}
	}
	for _, id := range plan.Remove {
		if now.Value == nil || now.Value.Workload(id) == nil {
			l.config.Logger.Warn("removing a workload that no function has", "workload", id)
		}
	}
	clear(l.settled)
}
