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
	// Retries counts the refreshes in a row that failed before this one.
	Retries int `json:"retries,omitempty" format:"2"`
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
	}
	return Replacing
}

// Failure returns why a live function's latest rollout failed, if it did.
func (f *Function) Failure() string { return cmp.Or(f.Newest().Failure, f.Rollout.Failure) }
