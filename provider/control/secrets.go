package control

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Secrets returns the names of a namespace's secrets, in order.
func (c *Control) Secrets(namespace string) ([]string, error) {
	return c.secretNames(namespace), c.knowsNamespace(namespace)
}

// CreateSecret stores a new secret.
func (c *Control) CreateSecret(ctx context.Context, id spec.ID, value []byte) error {
	return c.putSecret(ctx, id, value, func(_ context.Context, current *record.Secret) error {
		if current != nil {
			return orchestrators.Errorf(orchestrators.ErrConflict, "secret %s already exists: update it instead", id)
		}
		return nil
	})
}

// UpdateSecret stores a new value, to which every function that uses the secret then rolls.
func (c *Control) UpdateSecret(ctx context.Context, id spec.ID, value []byte) error {
	return c.putSecret(ctx, id, value, func(ctx context.Context, current *record.Secret) error {
		if current != nil {
			return nil
		}
		_, err := c.inheritedSecret(ctx, id)
		return err
	})
}

// DeleteSecret removes a secret that no function uses. The value goes once no workload mounts it.
func (c *Control) DeleteSecret(ctx context.Context, id spec.ID) error {
	return c.releasing(ctx, func() error {
		return c.store.Secrets.Update(ctx, record.Handle(id), func(current *record.Secret) (*record.Secret, error) {
			if current == nil {
				return nil, noSecret(id)
			}
			var users []string
			for _, f := range c.liveRecords(id.Namespace) {
				if usesSecret(f, id.Name) {
					users = append(users, f.ID.Name)
				}
			}
			if len(users) > 0 {
				return nil, orchestrators.Errorf(orchestrators.ErrConflict, "secret %s is in use by %s", id, sample(users))
			}
			return nil, nil
		})
	})
}

func usesSecret(f *record.Function, name string) bool {
	return slices.ContainsFunc(f.Revisions, func(r record.Revision) bool {
		wanted := r.Number > f.Observed || r.Number == f.ServingRevision() || f.Target != "" && r.Number == f.Workload(f.Target).Revision
		return wanted && slices.Contains(r.Spec.Secrets, name)
	})
}

// putSecret stores the value before the record that names it. If the record then fails, the sweep takes the value.
func (c *Control) putSecret(ctx context.Context, id spec.ID, value []byte, allowed func(context.Context, *record.Secret) error) error {
	if limit := c.config.Cluster.MaxSecretBytes; len(value) == 0 || len(value) > limit {
		return orchestrators.Invalid(
			"value: secret %s has %d bytes, and on this orchestrator it must have 1 to %d", id, len(value), limit)
	}
	return c.using(ctx, func(ctx context.Context) error {
		if err := c.requireNamespace(ctx, id.Namespace); err != nil {
			return err
		}
		var next *record.Secret
		return c.store.Secrets.Update(ctx, record.Handle(id), func(current *record.Secret) (*record.Secret, error) {
			if err := allowed(ctx, current); err != nil || next != nil {
				return next, err
			}
			valueID := orchestrators.SecretID(record.Handle(id) + "-" + record.Digest(8, rand.Text()))
			if err := c.config.Driver.CreateSecret(ctx, valueID, value); err != nil {
				return nil, err
			}
			next = &record.Secret{ID: id, Value: valueID, Bytes: len(value)}
			return next, nil
		})
	})
}

// findSecrets checks that a function can mount these secrets, and returns those that are inherited.
func (c *Control) findSecrets(ctx context.Context, namespace string, names []string) ([]orchestrators.SecretMount, error) {
	var inherited []orchestrators.SecretMount
	total := 0
	for _, name := range names {
		id := spec.ID{Name: name, Namespace: namespace}
		secret, err := lookUp(ctx, c, c.store.Secrets, record.Handle(id))
		if err != nil {
			return nil, err
		}
		if secret != nil {
			total += secret.Bytes
			continue
		}
		value, err := c.inheritedSecret(ctx, id)
		if errors.Is(err, orchestrators.ErrNotFound) {
			err = orchestrators.Invalid(
				"secrets: %s does not exist in namespace %s: make it with faas-cli secret create", name, namespace)
		}
		if err != nil {
			return nil, err
		}
		inherited = append(inherited, orchestrators.SecretMount{Name: name, ID: value})
	}
	if limit := c.config.Cluster.MaxMountedBytes; total > limit {
		return nil, orchestrators.Invalid(
			"secrets: together they have %d bytes, and on this orchestrator one function can mount %d", total, limit)
	}
	return inherited, nil
}

// inheritedSecret finds an older provider's secret. Those had no namespaces, so only the default one has any.
func (c *Control) inheritedSecret(ctx context.Context, id spec.ID) (orchestrators.SecretID, error) {
	if id.Namespace != spec.DefaultNamespace {
		return "", noSecret(id)
	}
	value, err := c.config.Driver.InheritedSecret(ctx, id.Name)
	if errors.Is(err, orchestrators.ErrNotFound) {
		err = noSecret(id)
	}
	return value, err
}

func (c *Control) secretNames(namespace string) []string {
	var names []string
	for _, e := range c.store.Secrets.All() {
		if e.Value != nil && e.Value.ID.Namespace == namespace {
			names = append(names, e.Value.ID.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (c *Control) secretChanged(_ string, e store.Entry[record.Secret]) {
	c.sweepDue.Raise()
	select {
	case <-c.loaded:
	default:
		return
	}
	if e.Value == nil {
		return
	}
	for _, rec := range c.liveRecords(e.Value.ID.Namespace) {
		if !usesSecret(rec, e.Value.ID.Name) {
			continue
		}
		if f := c.view.Function(record.Owner(rec.ID)); f != nil {
			f.Changed.Raise()
		}
	}
}

func noSecret(id spec.ID) error {
	return orchestrators.Errorf(orchestrators.ErrNotFound, "secret %s not found", id)
}
