package rollout

import (
	"fmt"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	// certainFailures in one slot show that a failure is no accident.
	certainFailures = 3
	// outageGrace is the least time a rollout gets after the orchestrator or the provider was away.
	outageGrace = 30 * time.Second
	// leastPullTime is how long a pull counts as progress, unless the deadline is longer.
	leastPullTime = time.Minute
)

// abortIfAsked comes before a new target is chosen, which would forget the request.
func (s *step) abortIfAsked() {
	if s.f.Rollout.Aborted && s.rolling() {
		s.fail(s.target(), s.f.TargetRevision(), "it was aborted")
	}
}

// abortIfServiceMoved ends a trial that would keep the serving replicas on a service's old address for as long as it lasts.
func (s *step) abortIfServiceMoved() {
	serving := s.serving()
	if !s.f.OnTrial() || serving == nil || serving.Revision == s.target().Revision {
		return
	}
	moved := func(w *record.Workload) bool { return !slices.Equal(s.Inputs[w.Revision].Services, w.Inputs.Services) }
	if moved(serving) && moved(s.target()) {
		s.fail(s.target(), s.f.TargetRevision(), "a service moved during its trial, so the serving revision followed it first: deploy again")
	}
}

// completeOrFail ends a rollout that has succeeded or failed.
func (s *step) completeOrFail() {
	if !s.rolling() {
		return
	}
	target, rollout := s.target(), &s.f.Rollout
	revision := s.revisionOf(target)
	available := s.available(target)
	if s.f.OnTrial() {
		if reason := s.runTrial(target, revision); reason != "" {
			s.fail(target, revision, reason)
			return
		}
	}

	// A count that did not fit before the rollout need not fit after it.
	asGoodAsBefore := s.Workloads[target.ID].Unplaced != nil && available >= rollout.Baseline && !s.othersAvailable()
	if !s.f.OnTrial() && available > 0 && (available >= s.wanted() || asGoodAsBefore) {
		s.complete(target)
		return
	}

	deadline := revision.Spec.Rollout.Deadline
	waiting := s.pulling(target, max(deadline, leastPullTime)) || s.othersDraining()
	if available > rollout.Best || waiting && s.Now.Sub(rollout.ProgressAt) > deadline/10 {
		rollout.Best, rollout.ProgressAt = max(rollout.Best, available), s.Now
	}
	if reason := s.failure(target, revision); reason != "" {
		s.fail(target, revision, reason)
	}
}

func (s *step) complete(target *record.Workload) {
	revision := s.revisionOf(target)
	s.f.Replicas = s.countFor(revision)
	s.f.Serving, revision.Proven, revision.Failure = target.ID, true, ""
	s.plan.Completed = true
}

// pulling reports a first pull that is not yet older than limit. No platform tells a slow pull from one that hangs.
func (s *step) pulling(target *record.Workload, limit time.Duration) bool {
	seen := s.Workloads[target.ID]
	return seen.Failures == 0 && slices.ContainsFunc(seen.Replicas, func(r orchestrators.Replica) bool {
		return r.State == orchestrators.Pulling && s.Now.Sub(r.CreatedAt) < limit
	})
}

func (s *step) othersAvailable() bool {
	return slices.ContainsFunc(s.others(), func(w *record.Workload) bool { return s.available(w) > 0 })
}

func (s *step) othersDraining() bool {
	return slices.ContainsFunc(s.others(), func(w *record.Workload) bool { return !w.Obsolete() && w.Shrinking() })
}

// failure says why the target has failed, or nothing if it may yet succeed.
func (s *step) failure(target *record.Workload, revision *record.Revision) string {
	if reason := s.Refused[target.ID]; reason != "" {
		return reason
	}
	if s.RoomKnown {
		if kind, never := neverFits(s.Room); never {
			return describe(orchestrators.Fault{Kind: kind}, revision, s.Room).Detail
		}
	}
	seen := s.Workloads[target.ID]
	if fault := seen.LastFailure; fault != nil {
		noImage := fault.Kind == orchestrators.ImageMissing || fault.Kind == orchestrators.ImageDenied
		nothingElseToTry := len(seen.Ready)+s.countIn(target, orchestrators.Starting, orchestrators.Running) == 0
		if seen.Failures >= certainFailures || noImage && nothingElseToTry {
			return describe(*fault, revision, nil).Detail
		}
	}

	// With the old replicas gone, give up while they can still return for the held calls.
	patience := s.HoldTimeout * 2 / 3
	if serving := s.serving(); serving != nil && s.stopsFirst(serving) && s.HeldFor > patience {
		return fmt.Sprintf("calls were held for %s with the old replicas withdrawn (a longer hold_timeout allows more): %s",
			patience.Round(time.Second), s.explain(target, revision))
	}
	deadline := revision.Spec.Rollout.Deadline
	if s.Now.Sub(s.deadlineFrom(target)) > deadline && s.Now.Sub(s.ConnectedSince) > min(deadline, outageGrace) {
		return fmt.Sprintf("not ready after %s: %s", deadline, s.explain(target, revision))
	}
	return ""
}

func (s *step) explain(target *record.Workload, revision *record.Revision) string {
	if s.RoomKnown && target.Count == 0 && !fitsWithout(s.Room, s.replicasOf(s.others())) {
		return describe(orchestrators.Fault{Kind: orchestrators.NoRoom}, revision, s.Room).Detail
	}
	if target.Count == 0 {
		return "the old replicas have not stopped"
	}
	return explain(s.Workloads[target.ID], revision, s.Room).Detail
}

func (s *step) fail(target *record.Workload, revision *record.Revision, reason string) {
	serving := s.serving()
	switch {
	case serving == nil && revision.Failure != "":
		return
	case serving == nil || revision.Number != serving.Revision:
		revision.Failure = reason
	default:
		if !target.Inputs.SameCredentials(serving.Inputs) {
			reason = "running replicas keep the old secret values and registry login, since new ones failed: " + reason
		} else if !target.Inputs.Equal(serving.Inputs) {
			reason = "running replicas keep a service's old address, since new ones failed: " + reason
		}
		s.f.Rollout.Failure, s.f.Rollout.FailedInputs, s.f.Rollout.ProgressAt = reason, target.Inputs, s.Now
	}
	s.plan.Failed = &Failure{Workload: target.ID, Revision: revision.Number, Reason: reason}
	// A first deploy has nothing to go back to, and keeps trying.
	if serving != nil {
		s.retarget(serving.ID)
		s.RoomKnown, s.f.Rollout.Trial, s.f.Rollout.Verdict, s.f.Rollout.Aborted = false, record.Trial{}, "", false
	}
}
