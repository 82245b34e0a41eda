package events

import (
	"fmt"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Only one provider can make a given write to a function's record, so that one tells of it.
// A deploy and a revision's failure stay in the record, and are told by whoever sees them there.

// OfRequest returns what a user's write did. Either record may be nil.
func OfRequest(before, after *record.Function, author string, now time.Time) (list []report.Event) {
	if !before.Live() || !after.Live() {
		return nil
	}
	add := func(kind report.EventKind, revision int, message, detail string) {
		e := newEvent(kind, now, revision, message)
		e.Author, e.Detail = author, detail
		list = append(list, e)
	}
	if after.Replicas != before.Replicas {
		add(report.Scaled, after.InForce().Number, fmt.Sprintf("scaled from %d to %d", before.Replicas, after.Replicas), "")
	}
	if after.Rollout.Aborted && !before.Rollout.Aborted {
		add(report.RolloutAborted, after.TargetRevision().Number, "rollout aborted", "")
	}
	if stepped(before, after) {
		add(report.RolloutStepped, after.TargetRevision().Number, "rollout promoted", nextStage(after))
	}
	return list
}

// OfPlan returns what a loop's write did. basis is what the autoscaler went by.
func OfPlan(before *record.Function, plan rollout.Plan, basis scaling.State, now time.Time) (list []report.Event) {
	after := plan.Function
	if !before.Live() || !after.Live() {
		return nil
	}
	add := func(kind report.EventKind, revision int, message, detail string) {
		e := newEvent(kind, now, revision, message)
		e.Detail = detail
		list = append(list, e)
	}
	if plan.Completed && after.Serving != after.Target {
		// A later deploy ended the window of one that was doing well.
		add(report.RolloutComplete, after.ServingRevision(), "rollout complete", "")
	}
	if plan.Started != "" {
		add(report.RolloutStarted, after.TargetRevision().Number, "rollout started: "+plan.Started, firstStage(after))
	}
	if after.Rollout.FellBack && !before.Rollout.FellBack {
		add(report.RolloutStepped, after.TargetRevision().Number, "rollout removes old replicas first, to make room", "")
	}
	switch failed := plan.Failed; {
	case failed != nil && failed.Revision == after.ServingRevision():
		add(report.RolloutFailed, failed.Revision, "rollout failed: "+failed.Reason, "")
	case failed != nil:
	case plan.Completed && after.Serving == after.Target && after.ServingRevision() == before.ServingRevision():
		add(report.RolloutComplete, after.ServingRevision(), "rollout to fresh replicas complete", after.Rollout.Verdict)
	case plan.Completed && after.Serving == after.Target:
		add(report.RolloutComplete, after.ServingRevision(), "rollout complete", after.Rollout.Verdict)
	case stepped(before, after):
		add(report.RolloutStepped, after.TargetRevision().Number, "rollout moved on to "+nextStage(after), "")
	}

	change, revision := fmt.Sprintf("from %d to %d", before.Replicas, after.Replicas), after.InForce().Number
	switch {
	case after.Replicas == before.Replicas:
	case before.Replicas == 0:
		add(report.Woke, revision, "woke", "")
	case after.Replicas == 0:
		add(report.Slept, revision, "slept", "no call for "+basis.Policy.SleepAfter.String())
	case plan.Completed && after.InForce().Spec.Scaling != basis.Policy:
		add(report.Scaled, revision, "scaled "+change+", by the new revision's labels", "")
	default:
		add(report.Autoscaled, revision, "autoscaled "+change, describeLoad(basis))
	}
	return list
}

// stepped reports whether a trial has ended one of its stages.
func stepped(before, after *record.Function) bool {
	return before.OnTrial() && after.Target == before.Target && (!after.Rollout.Trial.On || after.Rollout.Trial.Stage > before.Rollout.Trial.Stage)
}

func firstStage(f *record.Function) string {
	if !f.OnTrial() || len(f.TrialSteps()) == 0 {
		return ""
	}
	return describeStep(f)
}

func nextStage(f *record.Function) string {
	switch trial := f.Rollout.Trial; {
	case !trial.On:
		return "replacing the old replicas"
	case trial.Stage >= len(f.TrialSteps()):
		return "its window, with all calls"
	}
	return describeStep(f)
}

func describeStep(f *record.Function) string {
	steps, stage := f.TrialSteps(), f.Rollout.Trial.Stage
	return fmt.Sprintf("step %d of %d, with %v%% of calls", stage+1, len(steps), steps[stage].Percent)
}

// describeLoad gives the function's own metric, and then the other loads that can raise a count.
func describeLoad(s scaling.State) string {
	var text string
	switch s.Policy.Metric {
	case spec.Capacity:
		text = fmt.Sprintf("%.1f calls at a time", s.Load.Concurrency)
	case spec.CPU:
		text = fmt.Sprintf("%.0f millicores", s.CPU.MilliCPU)
	case spec.Queue:
		text = fmt.Sprintf("%d async calls", s.Backlog.Calls)
	default:
		text = fmt.Sprintf("%.1f calls a second", s.Load.RPS)
	}
	text += fmt.Sprintf(", with a target of %.4g for each replica", s.Policy.Target)
	if s.Policy.Metric != spec.Queue && s.Backlog.Calls > s.Backlog.Concurrency {
		text += fmt.Sprintf("; %d async calls", s.Backlog.Calls)
	}
	if s.MaxInflight > 0 {
		text += fmt.Sprintf("; %.1f calls at a time, with max_inflight set", s.Load.Concurrency)
	}
	return text
}
