package record

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Function is all that is known of a function that the platform cannot tell.
// One that has been stored or read is shared: change only a Clone.
type Function struct {
	ID spec.ID `json:"id"`
	// UID differs between functions that had the same name at different times.
	UID       string    `json:"uid"`
	CreatedAt time.Time `json:"createdAt"`
	// Deleted marks a record that only waits for its workloads to go.
	Deleted bool `json:"deleted,omitempty"`

	// Replicas is the desired count, and ScaledAt when it was last raised, or set by a user.
	Replicas int       `json:"replicas"`
	ScaledAt time.Time `json:"scaledAt,omitzero"`

	// Revisions is oldest first, and empty only if Deleted.
	Revisions []Revision `json:"revisions,omitempty"`
	// Observed is the newest revision that has been acted on.
	Observed int `json:"observed,omitempty"`

	// Workloads is what the platform should hold. An entry is stored before its
	// workload is made and outlives it, so any other workload is a stray.
	Workloads []Workload `json:"workloads,omitempty"`
	// WorkloadsMade numbers the workloads.
	WorkloadsMade int `json:"workloadsMade,omitempty"`
	// Serving is the last workload that proved good, and Target the one that
	// calls are moving to. They differ during a rollout.
	Serving orchestrators.WorkloadID `json:"serving,omitempty"`
	Target  orchestrators.WorkloadID `json:"target,omitempty"`
	Rollout Rollout                  `json:"rollout,omitzero"`

	LastOutput *report.LastOutput `json:"lastOutput,omitempty"`
}

// Revision is one accepted deploy.
type Revision struct {
	Number    int       `json:"number"`
	CreatedAt time.Time `json:"createdAt"`
	// Author is the token or user that made it.
	Author string     `json:"author,omitempty" format:"3"`
	Spec   *spec.Spec `json:"spec"`
	Image  spec.Image `json:"image"`
	// Inherited are the secrets that an older provider had made.
	Inherited []orchestrators.SecretMount `json:"inherited,omitempty"`
	// Found is what its profiles name, as it was found at the deploy.
	Found Found `json:"found,omitzero" format:"3"`
	// HasLogin says that the provider which accepted it had a login for its registry.
	HasLogin bool `json:"hasLogin,omitempty" format:"2"`
	UndoOf   int  `json:"undoOf,omitempty"`
	// Proven says that the revision has served, and Failure why its rollout failed.
	Proven  bool   `json:"proven,omitempty"`
	Failure string `json:"failure,omitempty"`
}

// Found is what the cluster said of a revision's profiles.
type Found struct {
	// Node has the volumes, so replicas run only there.
	Node   string `json:"node,omitempty"`
	NodeID string `json:"nodeId,omitempty"`
	// Services serve until a later address is known.
	Services []orchestrators.Service `json:"services,omitempty"`
}

// Constraints returns all that a node must meet: the user's, the profiles' and the volumes'.
func (r *Revision) Constraints() []orchestrators.Constraint {
	if r.Spec.Profile == nil {
		return r.Spec.Constraints
	}
	all := slices.Concat(r.Spec.Constraints, r.Spec.Profile.Constraints)
	if node := r.Found.Node; node != "" {
		all = append(all, orchestrators.Constraint{Field: orchestrators.NodeName, Operator: orchestrators.Equal, Value: node, Text: "node.hostname == " + node})
	}
	if id := r.Found.NodeID; id != "" {
		all = append(all, orchestrators.Constraint{Field: orchestrators.NodeID, Operator: orchestrators.Equal, Value: id, Text: "node.id == " + id})
	}
	return all
}

// Watchdog returns how the revision's process is set up.
func (r *Revision) Watchdog() spec.Watchdog { return r.Spec.Watchdog(r.Image) }

// StartGrace returns how long a new process may take to become healthy.
func (r *Revision) StartGrace() time.Duration {
	return cmp.Or(r.Spec.Probes.Health.InitialDelay, time.Minute)
}

// SameCode reports whether r is known to run just what earlier does.
func (r *Revision) SameCode(earlier *Revision) bool {
	if !r.Spec.Profile.Equal(earlier.Spec.Profile) || r.Found.Node != earlier.Found.Node || r.Found.NodeID != earlier.Found.NodeID {
		return false
	}
	// A registry that now describes the image may show that it needs other ports or nodes.
	learnedMore := earlier.Image.Note != "" && r.Image.Note == "" || len(earlier.Image.Platforms) == 0 && len(r.Image.Platforms) > 0
	return r.UndoOf == earlier.Number ||
		!learnedMore && r.Image.Pinned && r.Image.Reference == earlier.Image.Reference && r.Spec.Sent.Equal(earlier.Spec.Sent)
}

// Clone returns a copy that can be changed. Specs and the lists of IDs stay
// shared: replace them rather than edit them.
func (f *Function) Clone() *Function {
	clone := *f
	clone.Revisions = slices.Clone(f.Revisions)
	clone.Workloads = slices.Clone(f.Workloads)
	return &clone
}

// Live reports whether f is a function that users can see. f may be nil.
func (f *Function) Live() bool { return f != nil && !f.Deleted }

// Newest returns the last accepted revision of a live function.
func (f *Function) Newest() *Revision { return &f.Revisions[len(f.Revisions)-1] }

// Revision returns the revision with that number, or nil.
func (f *Function) Revision(number int) *Revision {
	for i := range f.Revisions {
		if f.Revisions[i].Number == number {
			return &f.Revisions[i]
		}
	}
	return nil
}

// Workload returns the entry with that ID, or nil.
func (f *Function) Workload(id orchestrators.WorkloadID) *Workload {
	for i := range f.Workloads {
		if f.Workloads[i].ID == id {
			return &f.Workloads[i]
		}
	}
	return nil
}

// ServingRevision returns the number of the last good revision, or 0.
func (f *Function) ServingRevision() int {
	if serving := f.Workload(f.Serving); serving != nil {
		return serving.Revision
	}
	return 0
}

// InForce returns the revision whose labels scale a live function: the one that serves, or before any has the newest.
func (f *Function) InForce() *Revision { return cmp.Or(f.Revision(f.ServingRevision()), f.Newest()) }

// CurrentRevisions returns those that serve, or are about to.
func (f *Function) CurrentRevisions() []*Revision {
	var current []*Revision
	for i, r := range f.Revisions {
		if r.Number > f.Observed || r.Number == f.ServingRevision() || f.Target != "" && r.Number == f.Workload(f.Target).Revision {
			current = append(current, &f.Revisions[i])
		}
	}
	return current
}

// Private reports whether a live function's callers need a token. They do from a deploy that asks for it,
// even one that fails, until a revision that does not has replaced the last replica of one that does.
func (f *Function) Private() bool {
	return f.Newest().Spec.Private || slices.ContainsFunc(f.Workloads, func(w Workload) bool {
		return !w.Obsolete() && f.Revision(w.Revision).Spec.Private
	})
}

// UsesSecret reports whether one of the current revisions mounts the secret.
func (f *Function) UsesSecret(name string) bool {
	return slices.ContainsFunc(f.CurrentRevisions(), func(r *Revision) bool { return slices.Contains(r.Spec.Secrets, name) })
}

// Tombstone returns what is left of f once it is deleted: the workloads that
// must still be drained. A new function of the same name takes them over.
func (f *Function) Tombstone() *Function {
	orphans := slices.Clone(f.Workloads)
	for i := range orphans {
		orphans[i].Revision = 0
	}
	return &Function{ID: f.ID, UID: f.UID, CreatedAt: f.CreatedAt, Deleted: true, Workloads: orphans}
}

// SetReplicas changes the desired count.
func (f *Function) SetReplicas(count int, now time.Time) {
	if count != f.Replicas {
		f.Replicas, f.ScaledAt = count, now
	}
}

// check keeps a damaged record from reaching code that trusts its references.
func (f *Function) check() error {
	if !f.Deleted && len(f.Revisions) == 0 {
		return errors.New("no revision")
	}
	if slices.ContainsFunc(f.Revisions, func(r Revision) bool { return r.Spec == nil || r.Number < 1 }) {
		return errors.New("a revision lacks its spec or number")
	}
	for _, id := range []orchestrators.WorkloadID{f.Serving, f.Target} {
		if w := f.Workload(id); id != "" && (w == nil || w.Obsolete()) {
			return fmt.Errorf("no workload %s", id)
		}
	}
	if f.Rollout.Trial.Stage < 0 || f.Target == "" && (f.Serving != "" || f.Rollout.Trial.On) {
		return errors.New("a rollout that cannot be")
	}
	if f.Live() && f.Target == "" && f.Observed >= f.Newest().Number {
		return errors.New("no target")
	}
	for _, w := range f.Workloads {
		if !w.Obsolete() && f.Revision(w.Revision) == nil {
			return fmt.Errorf("no revision %d", w.Revision)
		}
	}
	return nil
}
