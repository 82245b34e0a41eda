package manage

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Secrets returns the names of a namespace's secrets, in order.
func (m *Manager) Secrets(namespace string) ([]string, error) {
	return m.secretNames(namespace), m.knowsNamespace(namespace)
}

// CreateSecret stores a new secret.
func (m *Manager) CreateSecret(ctx context.Context, id spec.ID, value []byte) error {
	return m.putSecret(ctx, id, value, func(_ context.Context, current *record.Secret) error {
		if current != nil {
			return orchestrators.Errorf(orchestrators.ErrConflict, "secret %s already exists: update it instead", id)
		}
		return nil
	})
}

// UpdateSecret stores a new value, to which every function that uses the secret then rolls.
func (m *Manager) UpdateSecret(ctx context.Context, id spec.ID, value []byte) error {
	return m.putSecret(ctx, id, value, func(ctx context.Context, current *record.Secret) error {
		if current != nil {
			return nil
		}
		_, err := m.inheritedSecret(ctx, id)
		return err
	})
}

// DeleteSecret removes a secret that no function uses. The value goes once no workload mounts it.
func (m *Manager) DeleteSecret(ctx context.Context, id spec.ID) error {
	return m.deleteReferenced(ctx, func() error {
		return m.config.Store.Secrets.Update(ctx, record.Handle(id), func(current *record.Secret) (*record.Secret, error) {
			if current == nil {
				return nil, noSecret(id)
			}
			var users []string
			for _, f := range m.liveRecords(id.Namespace) {
				if f.UsesSecret(id.Name) {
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

// putSecret stores the value before the record that names it. If the record then fails, the sweep takes the value.
func (m *Manager) putSecret(ctx context.Context, id spec.ID, value []byte, allowed func(context.Context, *record.Secret) error) error {
	if limit := m.config.Cluster.MaxSecretBytes; len(value) == 0 || len(value) > limit {
		return orchestrators.Invalid(
			"value: secret %s has %d bytes, and on this orchestrator it must have 1 to %d", id, len(value), limit)
	}
	return m.addReferences(ctx, func(ctx context.Context) error {
		if err := m.requireNamespace(ctx, id.Namespace); err != nil {
			return err
		}
		var next *record.Secret
		return m.config.Store.Secrets.Update(ctx, record.Handle(id), func(current *record.Secret) (*record.Secret, error) {
			if err := allowed(ctx, current); err != nil || next != nil {
				return next, err
			}
			valueID := orchestrators.SecretID(record.Handle(id) + "-" + record.Digest(8, rand.Text()))
			if err := m.config.Driver.CreateSecret(ctx, valueID, value); err != nil {
				return nil, err
			}
			next = &record.Secret{ID: id, Value: valueID, Bytes: len(value)}
			return next, nil
		})
	})
}

// findSecrets checks that a function can mount these secrets, and returns those that are inherited.
func (m *Manager) findSecrets(ctx context.Context, namespace string, names []string) ([]orchestrators.SecretMount, error) {
	var inherited []orchestrators.SecretMount
	total := 0
	for _, name := range names {
		id := spec.ID{Name: name, Namespace: namespace}
		secret, err := lookUp(ctx, m, m.config.Store.Secrets, record.Handle(id))
		if err != nil {
			return nil, err
		}
		if secret != nil {
			total += secret.Bytes
			continue
		}
		value, err := m.inheritedSecret(ctx, id)
		if errors.Is(err, orchestrators.ErrNotFound) {
			err = orchestrators.Invalid(
				"secrets: %s does not exist in namespace %s: make it with faas-cli secret create", name, namespace)
		}
		if err != nil {
			return nil, err
		}
		inherited = append(inherited, orchestrators.SecretMount{Name: name, ID: value})
	}
	if limit := m.config.Cluster.MaxMountedBytes; total > limit {
		return nil, orchestrators.Invalid(
			"secrets: together they have %d bytes, and on this orchestrator one function can mount %d", total, limit)
	}
	return inherited, nil
}

// inheritedSecret finds an older provider's secret. Those had no namespaces, so only the default one has any.
func (m *Manager) inheritedSecret(ctx context.Context, id spec.ID) (orchestrators.SecretID, error) {
	if id.Namespace != spec.DefaultNamespace {
		return "", noSecret(id)
	}
	value, err := m.config.Driver.InheritedSecret(ctx, id.Name)
	if errors.Is(err, orchestrators.ErrNotFound) {
		err = noSecret(id)
	}
	return value, err
}

func (m *Manager) secretNames(namespace string) []string {
	var names []string
	for _, e := range m.config.Store.Secrets.All() {
		if e.Value != nil && e.Value.ID.Namespace == namespace {
			names = append(names, e.Value.ID.Name)
		}
	}
	slices.Sort(names)
	return names
}

func noSecret(id spec.ID) error {
	return orchestrators.Errorf(orchestrators.ErrNotFound, "secret %s not found", id)
}
