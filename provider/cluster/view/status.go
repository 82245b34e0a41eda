package view

import (
	"fmt"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/events"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Status describes a live function, but for its calls.
func (v *View) Status() report.Function {
	f, newest := v.Record, v.Record.Newest()
	status := report.Function{
		ID: f.ID, CreatedAt: f.CreatedAt, Spec: newest.Spec, Replicas: f.Replicas, AvailableReplicas: len(v.Available),
		Progress: report.Progress{
			UnavailableReplicas: max(0, f.Replicas-len(v.Available)),
			Revision:            newest.Number, ObservedRevision: f.Observed, ImageNote: newest.Image.Note, Rollout: v.rollout(),
			RetryNote: newest.Spec.Async().Ignored,
		},
	}
	for _, replica := range v.Available {
		if replica.Revision == newest {
			status.UpdatedReplicas++
		}
	}
	if newest.Image.Pinned {
		status.PinnedImage = newest.Image.Reference
	}
	switch {
	case v.RecordErr != nil:
		status.Reason = v.RecordErr.Error()
	case status.UnavailableReplicas > 0 || v.Blocker.Detail != "":
		status.Reason = v.Cause.Detail
	}
	return status
}

func (v *View) rollout() report.Rollout {
	f, phase := v.Record, v.Record.Phase()
	r := report.Rollout{State: report.Progressing, Strategy: string(spec.Rolling), ServingRevision: f.ServingRevision()}
	switch {
	case phase != record.Accepted && f.Rollout.FellBack:
		r.Strategy = "fallback"
	case f.Newest().Spec.Rollout.Strategy == spec.Recreate:
		r.Strategy = string(spec.Recreate)
	}
	switch phase {
	case record.Failed:
		r.State, r.Reason = report.Failed, f.Failure()
	case record.Complete:
		r.State, r.Verdict = report.Complete, f.Rollout.Verdict
	case record.Replacing:
		r.Reason, r.Verdict = v.awaited(), f.Rollout.Verdict
	case record.Observing:
		r.Reason, r.Stage = v.awaited(), stageOf(f)
		if !f.Rollout.Trial.Since.IsZero() && len(v.Observed[f.Target].Ready) > 0 {
			r.Reason = describeStage(r.Stage)
		}
	}
	return r
}

// awaited says what keeps the target from having its replicas.
func (v *View) awaited() string {
	if v.Record.Workload(v.Record.Target).Count == 0 {
		return "waiting for the old replicas to stop"
	}
	return v.Cause.Detail
}

func stageOf(f *record.Function) *report.Stage {
	steps, trial := f.TrialSteps(), f.Rollout.Trial
	stage, length := &report.Stage{Steps: len(steps), Percent: 100}, f.TargetRevision().Spec.Rollout.Window()
	if trial.Stage < len(steps) {
		step := steps[trial.Stage]
		stage.Step, stage.Percent, stage.Manual, length = trial.Stage+1, step.Percent, step.Duration == 0, step.Duration
	}
	if !trial.Since.IsZero() && !stage.Manual {
		stage.Until = trial.Since.Add(length)
	}
	return stage
}

func describeStage(stage *report.Stage) string {
	if stage.Step == 0 {
		return "observing the new replicas"
	}
	text := fmt.Sprintf("step %d of %d, with %v%% of calls", stage.Step, stage.Steps, stage.Percent)
	if stage.Manual {
		text += ": waiting for rollout promote or abort"
	}
	return text
}

// Replicas describes each replica of a live function, but for its calls.
func (v *View) Replicas(history *record.Events) []report.Replica {
	var replicas []report.Replica
	for _, seen := range v.Workloads {
		wanted := v.Wanted(seen.ID)
		if wanted == nil || wanted.Orphaned() {
			continue
		}
		for _, replica := range seen.Replicas {
			reason := v.whyUnavailable(replica, wanted)
			restarts, exit := events.Restarts(history, seen, replica)
			replicas = append(replicas, report.Replica{
				ID: string(replica.ID), Revision: wanted.Revision, Node: replica.NodeName, CreatedAt: replica.CreatedAt,
				Available: reason == "", Reason: reason, Restarts: restarts, LastExit: describeExit(exit, v.Record.Revision(wanted.Revision)),
			})
		}
	}
	return replicas
}

func describeExit(exit *orchestrators.Exit, revision *record.Revision) *report.Exit {
	if exit == nil || revision == nil {
		return nil
	}
	return &report.Exit{At: exit.At.UTC(), Code: exit.Code(), OutOfMemory: exit.Kind == orchestrators.OutOfMemory, Reason: rollout.DescribeFault(exit.Fault, revision)}
}

func (v *View) whyUnavailable(replica orchestrators.Replica, wanted *record.Workload) string {
	verdict, seen := v.Verdicts[replica.ID], v.Observed[wanted.ID]
	switch ejection, ejected := v.Ejections[replica.ID]; {
	case replica.State == orchestrators.Stopping:
	case wanted.Withdrawn(replica.ID):
		return "draining"
	case verdict.Ready && ejected:
		return describeEjection(ejection)
	case verdict.Ready:
		return ""
	case verdict.Reason != "":
		return verdict.Reason
	case seen.Unplaced != nil || seen.LastFailure != nil:
		seen.Unready, seen.Ready = "", nil
		return rollout.Explain(seen, v.Record.Revision(wanted.Revision)).Detail
	}
	return rollout.DescribeState(replica.State)
}
