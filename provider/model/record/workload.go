package record

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Workload is what one service or job should be.
type Workload struct {
	ID orchestrators.WorkloadID `json:"id"`
	// Revision is 0 for a workload of a function that was deleted.
	Revision int    `json:"revision,omitempty"`
	Inputs   Inputs `json:"inputs,omitzero"`
	// CallLimit is the longest that a drain waits.
	CallLimit time.Duration `json:"callLimit"`

	Count int   `json:"count"`
	Drain Drain `json:"drain,omitzero"`
	// Stopped keeps the last drain's replicas out of rotation at a provider
	// that has yet to see them stop.
	Stopped []orchestrators.ReplicaID `json:"stopped,omitempty"`
	// Capped says that the count may not be above Cap, to leave room for the target.
	Capped bool `json:"capped,omitempty"`
	Cap    int  `json:"cap,omitempty"`
	// Retired says that the workload is drained and is to be removed. It is final.
	Retired bool `json:"retired,omitempty"`
}

// Inputs is what a workload takes from outside its revision.
type Inputs struct {
	Secrets []orchestrators.SecretMount `json:"secrets,omitempty"`
	// Login is a short digest of the registry credentials.
	Login string `json:"login,omitempty"`
}

// Equal reports whether workloads made with either would be the same.
func (in Inputs) Equal(other Inputs) bool {
	return in.Login == other.Login && slices.Equal(in.Secrets, other.Secrets)
}

// Drain is the lowering of a count. Every provider takes the replicas out of
// rotation when it reads this, and the count falls once none has a call there.
type Drain struct {
	To int `json:"to"`
	// Replicas are those that the platform may stop. Going to zero means all.
	Replicas []orchestrators.ReplicaID `json:"replicas,omitempty"`
	// Until is when calls are no longer waited for.
	Until time.Time `json:"until"`
	// Committed says that some provider may be lowering the count right now, so
	// the drain can no longer be called off.
	Committed bool `json:"committed,omitempty"`
}

// Draining reports whether the count is being lowered.
func (w *Workload) Draining() bool { return !w.Drain.Until.IsZero() }

// Dismissed reports whether the workload will never serve again.
func (w *Workload) Dismissed() bool { return w.Retired || w.Revision == 0 }

// Withdrawn reports whether the replica must get no new call, whatever its health.
func (w *Workload) Withdrawn(id orchestrators.ReplicaID) bool {
	return w.Dismissed() || w.Count == 0 || slices.Contains(w.Stopped, id) ||
		w.Draining() && (w.Drain.To == 0 || slices.Contains(w.Drain.Replicas, id))
}
