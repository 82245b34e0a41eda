package manage

import (
	"cmp"
	"context"
	"crypto/rand"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/events"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// rolloutReserve is the room that an accepted record leaves for its rollout's own state.
const rolloutReserve = 4 << 10

// edit returns a function's next record, or the current one to store nothing. It may be called more than once.
type edit func(current *record.Function) (*record.Function, error)

// addition is an edit that adds a revision.
type addition func(current *record.Function, revision record.Revision) (*record.Function, error)

// Deploy stores a new function.
func (m *Manager) Deploy(ctx context.Context, id spec.ID, s *spec.Spec) error {
	return m.deploy(ctx, id, s, func(current *record.Function, revision record.Revision) (*record.Function, error) {
		if current.Live() {
			return nil, orchestrators.Errorf(orchestrators.ErrConflict, "function %s already exists: update it instead", id)
		}
		now := time.Now().UTC()
		next := &record.Function{ID: id, UID: rand.Text()[:16], CreatedAt: now}
		if current != nil {
			next.Workloads = current.Workloads
		}
		next.SetReplicas(s.Scaling.Min, now)
		return m.accept(next, revision)
	})
}

// Update stores a new revision of a function, unless it would change nothing.
func (m *Manager) Update(ctx context.Context, id spec.ID, s *spec.Spec) error {
	// faas-cli tries this before it creates a function, so spare the registry a second lookup.
	if err := m.changeLive(ctx, id, func(current *record.Function) (*record.Function, error) { return current, nil }); err != nil {
		return err
	}
	return m.deploy(ctx, id, s, func(current *record.Function, revision record.Revision) (*record.Function, error) {
		if !current.Live() {
			return nil, noFunction(id)
		}
		// A registry that gives the image's digest without a login shows that none is needed any more.
		lostLogin := m.lostLogin(current, &revision)
		if lostLogin != nil && (!revision.Image.Pinned || strings.Contains(s.Image, "@")) {
			return nil, lostLogin
		}
		if revision.SameCode(current.Newest()) && current.Failure() == "" && lostLogin == nil {
			return current, nil
		}
		return m.accept(current.Clone(), revision)
	})
}

// Undo stores an earlier revision as the newest, and returns its number. Zero asks for the last good one before the newest.
func (m *Manager) Undo(ctx context.Context, id spec.ID, to int) (restored int, err error) {
	var earlier *record.Revision
	err = m.changeLive(ctx, id, func(current *record.Function) (_ *record.Function, err error) {
		earlier, err = current.UndoTarget(to)
		return current, err
	})
	if err != nil {
		return 0, err
	}
	revision := record.Revision{Spec: earlier.Spec, Image: earlier.Image, UndoOf: earlier.Number}
	return earlier.Number, m.addRevision(ctx, id, revision, func(current *record.Function, revision record.Revision) (*record.Function, error) {
		if !current.Live() {
			return nil, noFunction(id)
		}
		switch target, err := current.UndoTarget(to); {
		case err != nil:
			return nil, err
		case target.Number != earlier.Number || !target.CreatedAt.Equal(earlier.CreatedAt):
			return nil, orchestrators.Errorf(orchestrators.ErrConflict, "%s was changed just now: look at its history, and undo again", id)
		}
		if err := m.lostLogin(current, &revision); err != nil {
			return nil, err
		}
		return m.accept(current.Clone(), revision)
	})
}

// Scale stores a function's count.
func (m *Manager) Scale(ctx context.Context, id spec.ID, replicas int) error {
	return m.changeLive(ctx, id, func(current *record.Function) (*record.Function, error) {
		bounds := current.InForce().Spec.Scaling
		lowest, highest := bounds.Min, bounds.Highest()
		if current.Phase() != record.Failed {
			// A deploy that raises the maximum may be followed by a scale at once.
			highest = max(highest, current.Newest().Spec.Scaling.Highest())
		}
		switch {
		case replicas == current.Replicas:
			return current, nil
		case replicas > highest:
			return nil, orchestrators.Invalid("replicas: %d is above %s's maximum of %d: raise its label com.openfaas.scale.max", replicas, id, highest)
		case replicas != 0 && replicas < lowest:
			return nil, orchestrators.Invalid(
				"replicas: %d is below %s's minimum of %d: roll out a lower label com.openfaas.scale.min, or scale to 0", replicas, id, lowest)
		}
		next := current.Clone()
		next.SetReplicas(replicas, time.Now().UTC())
		return next, nil
	})
}

// Delete takes a function out of the API at once. Its replicas finish their calls.
func (m *Manager) Delete(ctx context.Context, id spec.ID) error {
	return m.changeLive(ctx, id, func(current *record.Function) (*record.Function, error) { return current.Tombstone(), nil })
}

func (m *Manager) deploy(ctx context.Context, id spec.ID, s *spec.Spec, add addition) error {
	image, err := m.config.Images.Resolve(ctx, s.Image)
	if err != nil {
		return err
	}
	return m.addRevision(ctx, id, record.Revision{Spec: s, Image: image}, add)
}

// addRevision validates outside the edit, since that may read the record which the edit has locked.
func (m *Manager) addRevision(ctx context.Context, id spec.ID, revision record.Revision, add addition) error {
	return m.addReferences(ctx, func(ctx context.Context) error {
		if err := m.validate(ctx, id, &revision); err != nil {
			return err
		}
		return m.config.Domains.Claim(ctx, id, revision.Spec, func() error {
			return m.change(ctx, id, func(current *record.Function) (*record.Function, error) { return add(current, revision) })
		})
	})
}

func (m *Manager) changeLive(ctx context.Context, id spec.ID, edit edit) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return m.change(ctx, id, func(current *record.Function) (*record.Function, error) {
		if !current.Live() {
			return nil, noFunction(id)
		}
		return edit(current)
	})
}

// change stores a function's record, and routes by it before the user hears back. That also wakes its loop.
func (m *Manager) change(ctx context.Context, id spec.ID, edit edit) error {
	defer m.config.Tracker.Sync(record.Owner(id))
	var before, after *record.Function
	err := m.config.Store.Functions.Update(ctx, record.Handle(id), func(current *record.Function) (_ *record.Function, err error) {
		before = current
		after, err = edit(current)
		return after, err
	})
	if err == nil {
		m.config.Events.Add(after, events.OfRequest(before, after, cmp.Or(m.author, token.Administrator.Name), time.Now()))
	}
	return err
}

func (m *Manager) accept(f *record.Function, revision record.Revision) (*record.Function, error) {
	// A provider that reads only older formats would let anyone call a private function. An author can be done without.
	if revision.Spec.Private || m.config.Store.Functions.Writable(record.Handle(f.ID)) >= 3 {
		revision.Author = cmp.Or(m.author, token.Administrator.Name)
	}
	f.Accept(revision, time.Now().UTC())
	return f, f.Fit(orchestrators.MaxRecordBytes - rolloutReserve)
}
