package record

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// WorkloadPhase is where a workload is on the way to a lower count. docs/architecture.md draws them.
type WorkloadPhase int

// The phases of a workload.
const (
	// Active runs Count replicas, and all of them may take calls.
	Active WorkloadPhase = iota
	// Draining has taken Drain.Replicas out of rotation, and waits for their calls. It can be called off.
	Draining
	// Lowering has the lower Count, and waits for the platform to stop the replicas.
	// Some provider may be writing that count right now, so it cannot be called off.
	Lowering
	// Retired is drained and waits to be removed. It is final.
	Retired
)

// Workload is what one service or job should be.
type Workload struct {
	ID orchestrators.WorkloadID `json:"id"`
	// Revision is the one that it runs, unless it is Orphaned.
	Revision int    `json:"revision,omitempty"`
	Inputs   Inputs `json:"inputs,omitzero"`
	// Writes are the volumes that its replicas write to. They are kept here because it can outlive its revision.
	Writes Writes `json:"writes,omitempty" format:"3"`
	// CallLimit is the longest that a drain waits.
	CallLimit time.Duration `json:"callLimit"`

	Phase WorkloadPhase `json:"-"`
	Count int           `json:"count"`
	// Drain is set while it is Draining or Lowering.
	Drain Drain `json:"-"`
	// StillStopping keeps the last drain's replicas out of rotation at a provider that has yet to see them stop.
	StillStopping []orchestrators.ReplicaID `json:"stopped,omitempty"`
	// Cap, if set, is the most replicas that leave room for the target.
	Cap *int `json:"-"`
}

// Inputs is what a workload takes from outside its revision.
type Inputs struct {
	Secrets []orchestrators.SecretMount `json:"secrets,omitempty"`
	// Login is a short digest of the registry credentials.
	Login string `json:"login,omitempty"`
	// Services are the addresses that its profiles ask for.
	Services []orchestrators.Service `json:"services,omitempty" format:"3"`
}

// Equal reports whether workloads made with either would be the same.
func (in Inputs) Equal(other Inputs) bool {
	return in.SameCredentials(other) && slices.Equal(in.Services, other.Services)
}

// SameCredentials reports whether both have the same secret values and registry login.
func (in Inputs) SameCredentials(other Inputs) bool {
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
}

// Enter moves the workload to a phase that has no drain.
func (w *Workload) Enter(phase WorkloadPhase) { w.Phase, w.Drain = phase, Drain{} }

// Shrinking reports whether the workload is Draining or Lowering.
func (w *Workload) Shrinking() bool { return w.Phase == Draining || w.Phase == Lowering }

// Orphaned reports whether the workload's function was deleted.
func (w *Workload) Orphaned() bool { return w.Revision == 0 }

// Obsolete reports whether the workload will never serve again.
func (w *Workload) Obsolete() bool { return w.Phase == Retired || w.Orphaned() }

// Withdrawn reports whether the replica must get no new call, whatever its health.
func (w *Workload) Withdrawn(id orchestrators.ReplicaID) bool {
	return w.Obsolete() || w.Count == 0 || slices.Contains(w.StillStopping, id) ||
		w.Shrinking() && (w.Drain.To == 0 || slices.Contains(w.Drain.Replicas, id))
}

// storedWorkload is a Workload as JSON, which spells the phase and the cap as flags.
type storedWorkload struct {
	workloadFields
	Drain   storedDrain `json:"drain,omitzero"`
	Capped  bool        `json:"capped,omitempty"`
	Cap     int         `json:"cap,omitempty"`
	Retired bool        `json:"retired,omitempty"`
}

type workloadFields Workload

type storedDrain struct {
	Drain
	Committed bool `json:"committed,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (w Workload) MarshalJSON() ([]byte, error) {
	stored := storedWorkload{workloadFields: workloadFields(w), Drain: storedDrain{w.Drain, w.Phase == Lowering}, Retired: w.Phase == Retired}
	if w.Cap != nil {
		stored.Capped, stored.Cap = true, *w.Cap
	}
	return json.Marshal(stored)
}

// UnmarshalJSON implements json.Unmarshaler.
func (w *Workload) UnmarshalJSON(text []byte) error {
	var stored storedWorkload
	if err := json.Unmarshal(text, &stored); err != nil {
		return err
	}
	*w = Workload(stored.workloadFields)
	switch w.Drain = stored.Drain.Drain; {
	case stored.Retired:
		w.Phase = Retired
	case stored.Drain.Committed:
		w.Phase = Lowering
	case !w.Drain.Until.IsZero():
		w.Phase = Draining
	}
	if stored.Capped {
		w.Cap = &stored.Cap
	}
	return nil
}
