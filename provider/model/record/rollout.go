package record

import (
	"cmp"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// RolloutPhase is how far a function's latest rollout has come. docs/architecture.md draws them.
type RolloutPhase int

// The phases of a rollout.
const (
	// Accepted has stored a revision that no provider has acted on.
	Accepted RolloutPhase = iota
	// Observing starts as many of the target's replicas as may run beside the old ones, and judges them by their calls.
	Observing
	// Replacing starts the target's replicas, and drains the others as those take their place.
	Replacing
	// Complete has made the target the serving workload.
	Complete
	// Failed has gone back to the serving workload. A first deploy has none, and keeps trying.
	Failed
)

// Rollout is the state of the latest move from one workload to another.
type Rollout struct {
	Strategy spec.Strategy `json:"strategy,omitempty"`
	// FellBack says that old replicas were removed to make room.
	FellBack bool `json:"fellBack,omitempty"`
	// ProgressAt is when the deadline began to run, or when the rollout failed.
	ProgressAt time.Time `json:"progressAt,omitzero"`
	// Baseline is how many replicas ran at the start, and Best the most that the target has had available.
	Baseline int `json:"baseline,omitempty"`
	Best     int `json:"best,omitempty"`
	// Failure is why a fresh workload of the serving revision failed, with these inputs.
	Failure      string `json:"failure,omitempty"`
	FailedInputs Inputs `json:"failedInputs,omitzero"`
	// Refreshes counts those in a row, up to this one.
	Refreshes int `json:"refreshes,omitempty" format:"2"`

	Trial Trial `json:"trial,omitzero" format:"2"`
	// Verdict is what the calls showed of a target that passed its trial.
	Verdict string `json:"verdict,omitempty" format:"2"`
	// Aborted says that a user has asked to go back.
	Aborted bool `json:"aborted,omitempty" format:"2"`
}

// Trial is how far a target has come through its stages: the canary steps, if any, and then the window.
type Trial struct {
	On    bool `json:"on,omitempty"`
	Stage int  `json:"stage,omitempty"`
	// Since is when the stage's replicas were available, and Failures the workload's then.
	Since    time.Time `json:"since,omitzero"`
	Failures int       `json:"failures,omitempty"`
}

// OnTrial reports whether the target has yet to pass its trial.
func (f *Function) OnTrial() bool { return f.Rollout.Trial.On && f.Target != f.Serving }

// TargetRevision returns the revision of the target, which there must be.
func (f *Function) TargetRevision() *Revision { return f.Revision(f.Workload(f.Target).Revision) }

// TrialSteps returns the target's canary steps. A first deploy, an undo and a changed secret take none.
func (f *Function) TrialSteps() []spec.Step {
	if revision := f.TargetRevision(); f.Serving != "" && revision.UndoOf == 0 && revision.Number != f.ServingRevision() {
		return revision.Spec.Rollout.Steps
	}
	return nil
}

// Promote ends the trial's stage, and after the last one the trial.
func (f *Function) Promote(now time.Time) {
	trial, steps := &f.Rollout.Trial, len(f.TrialSteps())
	trial.Stage, trial.Since, f.Rollout.ProgressAt = trial.Stage+1, time.Time{}, now
	if trial.Stage > steps || trial.Stage == steps && f.TargetRevision().Spec.Rollout.Window() == 0 {
		*trial = Trial{}
	}
}

// Phase returns the phase of a live function's rollout.
func (f *Function) Phase() RolloutPhase {
	switch {
	case f.Observed < f.Newest().Number:
		return Accepted
	case f.Failure() != "":
		return Failed
	case f.Target == f.Serving:
		return Complete
	case f.OnTrial():
		return Observing
	}
	return Replacing
}

// Failure returns why a live function's latest rollout failed, if it did.
func (f *Function) Failure() string { return cmp.Or(f.Newest().Failure, f.Rollout.Failure) }
