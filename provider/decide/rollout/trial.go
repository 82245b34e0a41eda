package rollout

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// longestQuiet is the most time without a doubt that a stage needs before it can end.
	longestQuiet = 10 * time.Second
	// shownGood is how many calls without an error let a target take the old revision's place when another deploy comes.
	shownGood = 5
)

// TrialRules returns how a live function's calls are divided and judged, if its target is on trial beside an old revision.
func TrialRules(f *record.Function, workloads map[orchestrators.WorkloadID]Observed) (judge.Rules, bool) {
	serving := f.Workload(f.Serving)
	if !f.OnTrial() || serving == nil {
		return judge.Rules{}, false
	}
	steps, trial := f.TrialSteps(), f.Rollout.Trial
	stage := trial.Stage
	if stage > 0 && stage < len(steps) && trial.Since.IsZero() {
		// The larger share waits for its replicas.
		stage--
	}
	old := workloads[serving.ID]
	rules := judge.Rules{
		Share: 1, Stages: len(steps) + 1, MaxP99: f.TargetRevision().Spec.Rollout.MaxP99,
		OldBroken: serving.Count > 0 && serving.Cap == nil && len(old.Ready) == 0 && (old.LastFailure != nil || old.Sick),
	}
	if stage < len(steps) {
		rules.Share = steps[stage].Percent / 100
	}
	return rules, true
}

// beginTrial follows begin, for a target that differs from what serves.
func (s *step) beginTrial() {
	s.f.Rollout.Trial.On = len(s.f.TrialSteps()) > 0 || s.f.TargetRevision().Spec.Rollout.Window() > 0
}

// canaryStep returns the step that the trial is in. After the steps comes the window, which is none.
func (s *step) canaryStep() (spec.Step, bool) {
	if stage := s.f.Rollout.Trial.Stage; s.f.OnTrial() && stage < len(s.f.TrialSteps()) {
		return s.f.TrialSteps()[stage], true
	}
	return spec.Step{}, false
}

// stepSize is the target's count in a canary step.
func (s *step) stepSize(step spec.Step) int {
	return max(1, int(math.Ceil(float64(s.wanted())*step.Percent/100)))
}

// runTrial starts and ends the stages of a trial. It returns why the target has failed it, if it has.
func (s *step) runTrial(target *record.Workload, revision *record.Revision) (failure string) {
	trial, seen, available := &s.f.Rollout.Trial, s.Workloads[target.ID], s.available(target)
	step, canary := s.canaryStep()
	length := revision.Spec.Rollout.Window()
	if canary {
		length = step.Duration
	}
	end := trial.Since.Add(length)
	over := !trial.Since.IsZero() && (length > 0 || !canary) && !s.Now.Before(end)
	overdue := over && s.Now.Sub(end) >= revision.Spec.Rollout.Deadline

	if failure := s.failedCalls(revision, over, overdue); failure != "" {
		s.barred = target.ID
		return failure
	}
	if watched := trial.Stage > 0 || !trial.Since.IsZero(); watched && seen.Failures > trial.Failures && exited(seen.LastFailure) {
		trial.Since = time.Time{}
		return describe(*seen.LastFailure, revision, nil).Detail
	}
	switch {
	case trial.Since.IsZero() && s.firstDeployFailed() && exited(seen.LastFailure):
		// It keeps trying. Its replicas' age tells when it stays up, with no write at each restart.
		if s.upFor(target, length) {
			s.f.Promote(s.Now)
		}
	case trial.Since.IsZero():
		if available > 0 && (!canary || available >= s.stepSize(step) || seen.Unplaced != nil) {
			trial.Since, trial.Failures = s.Now, seen.Failures
		}
	case seen.Sick && s.serving() != nil:
		return seen.Unready
	case !over || available == 0:
	case !overdue && (s.EvidencePartial || s.Evidence.Undecided(min(length, longestQuiet))):
	default:
		if !canary && s.serving() != nil {
			s.f.Rollout.Verdict = s.passedCalls(revision)
		}
		s.f.Promote(s.Now)
	}
	return ""
}

// upFor reports whether every available replica of w, of which there must be one, has run for that long.
func (s *step) upFor(w *record.Workload, length time.Duration) bool {
	seen := s.Workloads[w.ID]
	return s.available(w) > 0 && !slices.ContainsFunc(seen.Replicas, func(r orchestrators.Replica) bool {
		return seen.Ready[r.ID] && (r.StartedAt.IsZero() || s.Now.Sub(r.StartedAt) < length)
	})
}

func exited(fault *orchestrators.Fault) bool {
	return fault != nil && (fault.Kind == orchestrators.Exited || fault.Kind == orchestrators.OutOfMemory || fault.Kind == orchestrators.Unhealthy)
}

// deadlineFrom returns when the deadline began to run, or now while a stage stops it.
func (s *step) deadlineFrom(target *record.Workload) time.Time {
	trial := s.f.Rollout.Trial
	if !s.f.OnTrial() || trial.Since.IsZero() {
		return s.f.Rollout.ProgressAt
	}
	step, canary := s.canaryStep()
	if s.available(target) > 0 || canary && step.Duration == 0 {
		return s.Now
	}
	return trial.Since.Add(cmp.Or(step.Duration, s.revisionOf(target).Spec.Rollout.Window()))
}

// failedCalls says how the target's calls show it to be bad, if they do. An overdue stage can wait for no more of them.
func (s *step) failedCalls(revision *record.Revision, over, overdue bool) string {
	e, policy := s.Evidence, revision.Spec.Rollout
	if s.serving() == nil || e.New.Calls == 0 {
		return ""
	}
	subject, old := s.trialNames(revision)
	status := "5xx"
	if e.Status > 0 {
		status = fmt.Sprint(e.Status)
	}
	answered := fmt.Sprintf("%s answered %d of %d calls with %s", subject, e.New.Errors, e.New.Calls, status)
	switch {
	case e.Worse(len(s.f.TrialSteps()) + 1), overdue && e.OnlyNewFails():
		return fmt.Sprintf("%s; %s, %d of %d", answered, old, e.Old.Errors, e.Old.Calls)
	case policy.MaxErrorPercent != nil && judge.Exceeds(e.New.Errors, e.New.Calls, *policy.MaxErrorPercent/100, over):
		return fmt.Sprintf("%s, above max-error-rate of %v%%", answered, *policy.MaxErrorPercent)
	case policy.MaxP99 > 0 && judge.Exceeds(e.Slow, e.New.Calls, 0.01, over):
		return fmt.Sprintf("%s took longer than max-p99 of %s on %d of %d calls", subject, policy.MaxP99, e.Slow, e.New.Calls)
	}
	return ""
}

func (s *step) passedCalls(revision *record.Revision) string {
	e := s.Evidence
	if e.New.Calls == 0 && len(s.f.TrialSteps()) > 0 {
		return "it passed its steps, and no call was seen after the last"
	}
	if e.New.Calls == 0 {
		return "no call was seen, so probes and exits decided"
	}
	subject, old := s.trialNames(revision)
	return fmt.Sprintf("%s failed %d of %d calls; %s, %d of %d", subject, e.New.Errors, e.New.Calls, old, e.Old.Errors, e.Old.Calls)
}

func (s *step) trialNames(revision *record.Revision) (subject, old string) {
	if serving := s.f.ServingRevision(); serving != revision.Number {
		return fmt.Sprint("revision ", revision.Number), fmt.Sprint("revision ", serving)
	}
	return "the new replicas", "the old ones"
}

// keepGoodTarget makes a target that is doing well the one to go back to, before
// a later deploy cuts its window short. It may be the fix for what serves.
func (s *step) keepGoodTarget() {
	target := s.target()
	if _, canary := s.canaryStep(); canary || !s.f.OnTrial() || s.f.Rollout.Trial.Since.IsZero() || s.available(target) == 0 {
		return
	}
	clean := s.Workloads[target.ID].Failures == s.f.Rollout.Trial.Failures && s.revisionOf(target).Failure == ""
	served := s.Evidence.New.Calls >= shownGood && s.Evidence.New.Errors == 0
	if clean && (s.serving() == nil || served) && s.f.Newest().UndoOf == 0 {
		s.complete(target)
	}
}
