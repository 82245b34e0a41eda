// Package report holds what the provider says about a function. Its JSON names
// are those of the status API.
package report

import (
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Function is a function's state at one moment.
type Function struct {
	ID        spec.ID
	CreatedAt time.Time
	// Spec is the newest revision's. It is shared and never changes, so the same
	// pointer means the same spec.
	Spec *spec.Spec
	// Replicas is the desired count.
	Replicas, AvailableReplicas int
	Invocations                 uint64
	Progress
}

// Progress is what a status holds beyond the fields that OpenFaaS defines.
type Progress struct {
	// UpdatedReplicas counts the available replicas of the newest revision.
	UpdatedReplicas     int     `json:"updatedReplicas"`
	UnavailableReplicas int     `json:"unavailableReplicas"`
	Revision            int     `json:"revision"`
	ObservedRevision    int     `json:"observedRevision"`
	Rollout             Rollout `json:"rollout"`
	// Reason says why replicas are unavailable.
	Reason string `json:"reason,omitempty"`
	// PinnedImage is the newest revision's image by digest. ImageNote says why there is none.
	PinnedImage string `json:"pinnedImage,omitempty"`
	ImageNote   string `json:"imageNote,omitempty"`
	InFlight    int    `json:"inFlight"`
	Held        int    `json:"held"`
	// Async is absent while the function has no async call that is unfinished or kept as failed.
	Async Backlog `json:"async,omitzero"`
	// ProfileNote says that a deploy would now be given other profiles than the newest revision has.
	ProfileNote string `json:"profileNote,omitempty"`
	// RetryNote names a retry setting of the newest revision that has no effect.
	RetryNote string    `json:"retryNote,omitempty"`
	Schedule  *Schedule `json:"schedule,omitempty"`
	Domains   []Domain  `json:"domains,omitempty"`
	// RecentCalls is oldest revision first.
	RecentCalls []RevisionCalls `json:"recentCalls,omitempty"`
}

// RolloutState is how far the latest rollout has come.
type RolloutState string

// The states of a rollout.
const (
	Progressing RolloutState = "progressing"
	Complete    RolloutState = "complete"
	Failed      RolloutState = "failed"
)

// Rollout is the latest rollout.
type Rollout struct {
	State RolloutState `json:"state"`
	// Strategy is how replicas are being replaced: "rolling", "recreate", or
	// "fallback" once old ones have been removed to make room.
	Strategy string `json:"strategy"`
	Reason   string `json:"reason,omitempty"`
	// ServingRevision is the last that proved good, or 0 before any has.
	ServingRevision int `json:"servingRevision"`
	// Stage is set while the new revision is being observed.
	Stage *Stage `json:"stage,omitempty"`
	// Verdict is what its calls showed, once it has passed.
	Verdict string `json:"verdict,omitempty"`
}

// Stage is a canary step, or the window that follows the last.
type Stage struct {
	// Step counts from 1, and is 0 in the window.
	Step  int `json:"step"`
	Steps int `json:"steps"`
	// Percent of the calls is meant for the new revision.
	Percent float64 `json:"percent"`
	// Manual says that it waits for a person.
	Manual bool `json:"manual,omitempty"`
	// Until is when its time is up. It is absent until its replicas are available.
	Until time.Time `json:"until,omitzero"`
}

// RevisionCalls is what a revision served and failed in the last 30 to 60 seconds, at all providers.
type RevisionCalls struct {
	Revision int `json:"revision"`
	Calls    int `json:"calls"`
	Errors   int `json:"errors"`
	// P99Seconds is the time within which 99% of the replies began.
	P99Seconds float64 `json:"p99Seconds"`
}

// Replica is one replica of a function.
type Replica struct {
	ID        string    `json:"id"`
	Revision  int       `json:"revision"`
	Node      string    `json:"node,omitempty"`
	CreatedAt time.Time `json:"createdAt,omitzero"`
	Available bool      `json:"available"`
	// Reason says why the replica is not available.
	Reason   string `json:"reason,omitempty"`
	InFlight int    `json:"inFlight"`
	// Usage is absent while the replica has no figures.
	Usage *ReplicaUsage `json:"usage,omitempty"`
	// Restarts counts the failures of the replica and of those that it took over from.
	Restarts int   `json:"restarts"`
	LastExit *Exit `json:"lastExit,omitempty"`
}

// Revision is one entry of a function's history.
type Revision struct {
	Number    int
	CreatedAt time.Time
	Author    string
	Spec      *spec.Spec
	Image     spec.Image
	// UndoOf is the revision that this one returned to, if any.
	UndoOf int
	// Failure is why its rollout failed, if it did.
	Failure string
	// Served says that it proved good at some time.
	Served bool
	// LastOutput is what is kept of its output.
	LastOutput []byte
}

// LastOutput is the end of what one replica of a revision printed.
type LastOutput struct {
	Instance string    `json:"instance"`
	Time     time.Time `json:"time"`
	Text     []byte    `json:"text"`
	// Revision is zero where the record's format had no room for it.
	Revision int `json:"revision,omitempty" format:"2"`
}
