package reconcile

import (
	"cmp"
	"context"
	"errors"
	"reflect"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

// errOutdated says that a plan rested on something that has since changed.
var errOutdated = orchestrators.Errorf(orchestrators.ErrConflict, "the function changed meanwhile")

// apply stores a plan's record, or checks that it is still the stored one, and only then writes to the workloads.
func (l *loop) apply(ctx context.Context, snapshot track.Snapshot, plan rollout.Plan) error {
	if reflect.DeepEqual(plan.Function, snapshot.Record) {
		stored, err := l.Store.Functions.Read(ctx, string(l.function.Owner))
		if err != nil || stored.Version != snapshot.Version {
			return err
		}
	} else if err := l.save(ctx, snapshot, plan); err != nil {
		return err
	}
	if !plan.Acts() {
		return nil
	}

	defer l.function.Invalidate()
	l.announceRepairs(snapshot, plan)
	l.countedAt = l.function.Snapshot().Version
	var err error
	for _, scale := range plan.Scale {
		if scale.To == 0 {
			l.keepOutput(ctx, snapshot, scale.ID)
		}
		scaleErr := l.Driver.ScaleWorkload(ctx, scale.ID, scale.Version, scale.To)
		if err = errors.Join(err, scaleErr); scaleErr == nil {
			l.lastCounts[scale.ID] = scale.To
		}
	}
	for _, w := range plan.Create {
		err = errors.Join(err, l.create(ctx, plan.Function, w))
	}
	for _, id := range plan.Remove {
		l.keepOutput(ctx, snapshot, id)
		err = errors.Join(err, l.Driver.RemoveWorkload(ctx, id))
	}
	return err
}

// keepOutput comes before the write that stops a workload's last replica. A call that has no replica to go to does not wait for this.
func (l *loop) keepOutput(ctx context.Context, snapshot track.Snapshot, id orchestrators.WorkloadID) {
	if w := snapshot.Wanted(id); w != nil && !w.Orphaned() && snapshot.Observed[id].Count > 0 {
		l.Events.BeforeStop(ctx, snapshot.Record, *w, func() bool {
			now := l.function.Snapshot()
			return now.Load.Held > 0 && len(now.Available) == 0
		})
	}
}

func (l *loop) save(ctx context.Context, snapshot track.Snapshot, plan rollout.Plan) error {
	next := plan.Function
	if next != nil {
		for _, w := range next.Workloads {
			if snapshot.Record.Workload(w.ID) != nil {
				continue
			}
			if changed, err := l.Inputs.Outdated(ctx, snapshot.Record, next, w); err != nil || changed {
				return cmp.Or(err, errOutdated)
			}
		}
		if plan.Failed != nil {
			if next.LastOutput = logs.Last(ctx, l.Driver, plan.Failed.Workload); next.LastOutput != nil {
				next.LastOutput.Revision = plan.Failed.Revision
				record.ClearNewer(next, l.writableFormat())
			}
			if err := next.Fit(orchestrators.MaxRecordBytes); err != nil {
				return err
			}
		}
	}
	if err := l.Store.Functions.Swap(ctx, string(l.function.Owner), snapshot.Version, next); err != nil {
		return err
	}
	if slices.ContainsFunc(snapshot.Record.Workloads, func(w record.Workload) bool { return w.Phase == record.Retired && len(w.Inputs.Secrets) > 0 }) {
		l.Sweeper.Soon()
	}
	l.announce(snapshot.Record, plan)
	return nil
}

func (l *loop) create(ctx context.Context, f *record.Function, w record.Workload) error {
	revision := f.Revision(w.Revision)
	workload := inputs.WorkloadSpec(f.ID, revision, w)
	var err error
	if workload.Login, err = l.Inputs.Logins.Login(revision.Spec.Image); err != nil {
		return err
	}
	if w.ID == f.Target && inputs.LoginDigest(f, workload.Login) != w.Inputs.Login {
		// The provider whose credentials count will make it, or replace it.
		return cmp.Or(l.loginErr, errOutdated)
	}

	if i := slices.IndexFunc(w.Inputs.Secrets, func(m orchestrators.SecretMount) bool { return m.ID == "" }); i >= 0 {
		err = orchestrators.Invalid("secret %s does not exist", w.Inputs.Secrets[i].Name)
	} else if err = inputs.CheckVolumesFree(ctx, l.Store, f.ID, w.Writes); err == nil {
		err = l.Driver.CreateWorkload(ctx, workload, w.Count)
	}
	if errors.Is(err, orchestrators.ErrNotFound) {
		// A value is removed as soon as it is replaced, so look for its successor before giving up.
		if changed, readErr := l.Inputs.SecretsOutdated(ctx, f, w); readErr != nil || changed {
			return cmp.Or(readErr, errOutdated)
		}
	} else if !errors.Is(err, orchestrators.ErrInvalid) {
		return err
	}
	l.refused = map[orchestrators.WorkloadID]string{w.ID: err.Error()}
	return err
}
