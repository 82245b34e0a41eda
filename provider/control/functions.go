package control

import (
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// writeTimeout bounds a user's write once nothing but the orchestrator is left to ask.
	writeTimeout = 4 * time.Second
	// rolloutReserve is the room that an accepted record leaves for its rollout's own state.
	rolloutReserve = 4 << 10
)

// Deploy stores a new function.
func (c *Control) Deploy(ctx context.Context, id spec.ID, s *spec.Spec) error {
	return c.deploy(ctx, id, s, func(current *record.Function, revision record.Revision) (*record.Function, error) {
		if current.Live() {
			return nil, orchestrators.Errorf(orchestrators.ErrConflict, "function %s already exists: update it instead", id)
		}
		now := time.Now().UTC()
		next := &record.Function{ID: id, UID: rand.Text()[:16], CreatedAt: now}
		if current != nil {
			next.Workloads = current.Workloads
		}
		next.SetReplicas(s.Scaling.Min, now)
		return accept(next, revision)
	})
}

// Update stores a new revision of a function, unless it would change nothing.
func (c *Control) Update(ctx context.Context, id spec.ID, s *spec.Spec) error {
	// faas-cli tries this before it creates a function, so spare the registry a second lookup.
	if err := c.change(ctx, id, func(current *record.Function) (*record.Function, error) { return current, nil }); err != nil {
		return err
	}
	return c.deploy(ctx, id, s, func(current *record.Function, revision record.Revision) (*record.Function, error) {
		if !current.Live() {
			return nil, noFunction(id)
		}
		if newest := current.Newest(); revision.SameCode(newest) && newest.Failure == "" && current.Rollout.Failure == "" {
			return current, nil
		}
		return accept(current.Clone(), revision)
	})
}

// Undo stores an earlier revision as the newest, and returns its number. Zero asks for the last good one before the newest.
func (c *Control) Undo(ctx context.Context, id spec.ID, to int) (restored int, err error) {
	err = c.using(ctx, func(ctx context.Context) error {
		return c.change(ctx, id, func(current *record.Function) (*record.Function, error) {
			earlier, err := undoTarget(current, to)
			if err != nil {
				return nil, err
			}
			restored = earlier.Number
			revision := record.Revision{Spec: earlier.Spec, Image: earlier.Image, UndoOf: earlier.Number}
			if err := c.vet(ctx, id, &revision); err != nil {
				return nil, err
			}
			return accept(current.Clone(), revision)
		})
	})
	return restored, err
}

func undoTarget(f *record.Function, to int) (*record.Revision, error) {
	earlier := f.Revisions[:len(f.Revisions)-1]
	for i, r := range slices.Backward(earlier) {
		if r.Number == to || to == 0 && r.Proven {
			return &earlier[i], nil
		}
	}
	switch to {
	case 0:
		return nil, orchestrators.Invalid("%s has no earlier revision that served", f.ID)
	case f.Newest().Number:
		return nil, orchestrators.Invalid("revision %d is already the newest of %s", to, f.ID)
	}
	return nil, orchestrators.Invalid("%s has no revision %d: its rollout history lists those that are kept", f.ID, to)
}

// Scale stores a function's count.
func (c *Control) Scale(ctx context.Context, id spec.ID, replicas int) error {
	return c.change(ctx, id, func(current *record.Function) (*record.Function, error) {
		switch bounds := current.Scaling(); {
		case replicas == current.Replicas:
			return current, nil
		case replicas > bounds.Max:
			return nil, orchestrators.Invalid(
				"replicas: %d is above %s's maximum of %d: raise its label com.openfaas.scale.max", replicas, id, bounds.Max)
		case replicas != 0 && replicas < bounds.Min:
			return nil, orchestrators.Invalid(
				"replicas: %d is below %s's minimum of %d: lower its label com.openfaas.scale.min, or scale to 0", replicas, id, bounds.Min)
		}
		next := current.Clone()
		next.SetReplicas(replicas, time.Now().UTC())
		return next, nil
	})
}

// Delete takes a function out of the API at once. Its replicas finish their calls.
func (c *Control) Delete(ctx context.Context, id spec.ID) error {
	return c.change(ctx, id, func(current *record.Function) (*record.Function, error) { return current.Tombstone(), nil })
}

// change updates the record of a live function.
func (c *Control) change(ctx context.Context, id spec.ID, edit func(*record.Function) (*record.Function, error)) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return c.store.Functions.Update(ctx, record.Handle(id), func(current *record.Function) (*record.Function, error) {
		if !current.Live() {
			return nil, noFunction(id)
		}
		return edit(current)
	})
}

// using makes a write that relies on a namespace and secrets staying.
func (c *Control) using(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return holding(ctx, c.references, 1, func() error { return write(ctx) })
}

func (c *Control) deploy(ctx context.Context, id spec.ID, s *spec.Spec, edit func(*record.Function, record.Revision) (*record.Function, error)) error {
	image, err := c.config.Images.Resolve(ctx, s.Image)
	if err != nil {
		return err
	}
	revision := record.Revision{Spec: s, Image: image}
	return c.using(ctx, func(ctx context.Context) error {
		if err := c.vet(ctx, id, &revision); err != nil {
			return err
		}
		return c.store.Functions.Update(ctx, record.Handle(id), func(current *record.Function) (*record.Function, error) {
			return edit(current, revision)
		})
	})
}

// vet refuses a revision that could not be run, and finds its inherited secrets.
func (c *Control) vet(ctx context.Context, id spec.ID, revision *record.Revision) (err error) {
	if err := c.requireNamespace(ctx, id.Namespace); err != nil {
		return err
	}
	if revision.Inherited, err = c.findSecrets(ctx, id.Namespace, revision.Spec.Secrets); err != nil {
		return err
	}
	example := record.Workload{ID: orchestrators.WorkloadID(record.Handle(id) + "-sample"), CallLimit: c.config.CallLimit}
	example.Inputs.Secrets = c.mounts(&record.Function{ID: id}, revision)
	return c.config.Driver.CheckWorkload(c.workloadSpec(id, revision, example))
}

func accept(f *record.Function, revision record.Revision) (*record.Function, error) {
	f.Accept(revision, time.Now().UTC())
	return f, f.Fit(orchestrators.MaxRecordBytes - rolloutReserve)
}
