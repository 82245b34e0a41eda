package memory

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// CreateSecret keeps only the ID, since nothing here reads a value.
func (d *Driver) CreateSecret(ctx context.Context, id orchestrators.SecretID, value []byte) error {
	return d.request(ctx, func(in *installation) error {
		if len(value) == 0 || len(value) > maxSecret {
			return orchestrators.Invalid("a secret has 1 to %d bytes", maxSecret)
		}
		if _, exists := in.secrets[id]; exists {
			return orchestrators.Errorf(orchestrators.ErrConflict, "secret %s exists", id)
		}
		in.secrets[id] = struct{}{}
		return nil
	})
}

// RemoveOrphanCopies finds none: workloads share a secret.
func (d *Driver) RemoveOrphanCopies(context.Context, time.Time) error { return nil }

// ListSecrets implements orchestrators.Secrets.
func (d *Driver) ListSecrets(ctx context.Context) (ids []orchestrators.SecretID, err error) {
	err = d.request(ctx, func(in *installation) error {
		ids = slices.Sorted(maps.Keys(in.secrets))
		return nil
	})
	return ids, err
}

// RemoveSecret implements orchestrators.Secrets.
func (d *Driver) RemoveSecret(ctx context.Context, id orchestrators.SecretID) error {
	return d.request(ctx, func(in *installation) error {
		for _, w := range in.workloads {
			if !w.removed && slices.ContainsFunc(w.spec.Secrets, func(m orchestrators.SecretMount) bool { return m.ID == id }) {
				return orchestrators.Errorf(orchestrators.ErrConflict, "secret %s is in use", id)
			}
		}
		delete(in.secrets, id)
		return nil
	})
}

// InheritedSecret finds nothing: no other provider ever ran here.
func (d *Driver) InheritedSecret(ctx context.Context, name string) (orchestrators.SecretID, error) {
	return "", d.request(ctx, func(*installation) error {
		return orchestrators.Errorf(orchestrators.ErrNotFound, "no secret %s", name)
	})
}
