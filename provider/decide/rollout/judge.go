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
)

// judge ends a rollout that has succeeded or failed.
func (s *step) judge() {
	if !s.rolling() {
		return
	}
	target, rollout := s.target(), &s.f.Rollout
	revision := s.f.Revision(target.Revision)
	available := s.available(target)

	// A count that did not fit before the rollout need not fit after it.
	asGoodAsBefore := s.Workloads[target.ID].Unplaced != nil && available >= rollout.Baseline &&
		!slices.ContainsFunc(s.others(), func(w *record.Workload) bool { return s.available(w) > 0 })
	if available > 0 && (available >= s.wanted() || asGoodAsBefore) {
		s.f.Serving = target.ID
		revision.Proven, revision.Failure = true, ""
		s.plan.Completed = true
		return
	}

	deadline := revision.Spec.Rollout.Deadline
	if available > rollout.Best || s.waitsOnOthers(target) && s.Now.Sub(rollout.ProgressAt) > deadline/10 {
		rollout.Best, rollout.ProgressAt = max(rollout.Best, available), s.Now
	}
	if reason := s.failure(target, revision); reason != "" {
		s.fail(target, revision, reason)
	}
}

// waitsOnOthers reports a first pull or a drain, which count as progress.
func (s *step) waitsOnOthers(target *record.Workload) bool {
	return s.Workloads[target.ID].Failures == 0 && s.countIn(target, orchestrators.Pulling) > 0 ||
		slices.ContainsFunc(s.others(), func(w *record.Workload) bool { return !w.Dismissed() && w.Draining() })
}

// failure says why the target has failed, or nothing if it may yet succeed.
func (s *step) failure(target *record.Workload, revision *record.Revision) string {
	if reason := s.Refused[target.ID]; reason != "" {
		return reason
	}
	if s.RoomKnown {
		if kind, never := neverFits(s.Room); never {
			return describe(orchestrators.Fault{Kind: kind}, revision, s.Room)
		}
	}
	seen := s.Workloads[target.ID]
	if fault := seen.LastFailure; fault != nil {
		noImage := fault.Kind == orchestrators.ImageMissing || fault.Kind == orchestrators.ImageDenied
		nothingElseToTry := len(seen.Ready)+s.countIn(target, orchestrators.Starting, orchestrators.Running) == 0
		if seen.Failures >= certainFailures || noImage && nothingElseToTry {
			return describe(*fault, revision, nil)
		}
	}

	// With the old replicas gone, give up while they can still return for the held calls.
	patience := s.HoldTimeout * 2 / 3
	if serving := s.f.Workload(s.f.Serving); serving != nil && s.yielded(serving) && s.Starved > patience {
		return fmt.Sprintf("calls were held for %s with the old replicas withdrawn (a longer hold_timeout allows more): %s",
			patience.Round(time.Second), s.explain(target, revision))
	}
	deadline := revision.Spec.Rollout.Deadline
	if s.Now.Sub(s.f.Rollout.ProgressAt) > deadline && s.Now.Sub(s.InTouchSince) > min(deadline, outageGrace) {
		return fmt.Sprintf("not ready after %s: %s", deadline, s.explain(target, revision))
	}
	return ""
}

func (s *step) explain(target *record.Workload, revision *record.Revision) string {
	if s.RoomKnown && target.Count == 0 && !fitsWithout(s.Room, s.replicasOf(s.others())) {
		return describe(orchestrators.Fault{Kind: orchestrators.NoRoom}, revision, s.Room)
	}
	if target.Count == 0 {
		return "the old replicas have not stopped"
	}
	return explain(s.Workloads[target.ID], revision, s.Room)
}

func (s *step) fail(target *record.Workload, revision *record.Revision, reason string) {
	if s.f.Serving == "" {
		// A first deploy has nothing to go back to, and keeps trying.
		if revision.Failure == "" {
			revision.Failure = reason
			s.plan.Failed = &Failure{Workload: target.ID, Reason: reason}
		}
		return
	}
	if revision.Number == s.f.ServingRevision() {
		if !target.Inputs.Equal(s.f.Workload(s.f.Serving).Inputs) {
			reason = "running replicas keep the old secret values and registry login, since new ones failed: " + reason
		}
		s.f.Rollout.Failure, s.f.Rollout.FailedInputs = reason, target.Inputs
	} else {
		revision.Failure = reason
	}
	s.plan.Failed = &Failure{Workload: target.ID, Reason: reason}
	s.retarget(s.f.Serving)
	s.RoomKnown = false
}
