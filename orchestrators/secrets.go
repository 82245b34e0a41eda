package orchestrators

import (
	"context"
	"time"
)

// SecretDir is where a replica finds its secrets.
const SecretDir = "/var/openfaas/secrets"

// SecretID names one immutable value. The provider chooses those that it
// creates, from the same characters as a RecordKey.
type SecretID string

// Secrets stores values that only replicas read.
type Secrets interface {
	// CreateSecret stores a value of at least one byte under a new ID.
	CreateSecret(ctx context.Context, id SecretID, value []byte) error

	// ListSecrets returns the IDs that CreateSecret made.
	ListSecrets(ctx context.Context) ([]SecretID, error)

	// RemoveOrphanCopies removes the copies of values that were made before the
	// cutoff for a workload that does not exist.
	RemoveOrphanCopies(ctx context.Context, cutoff time.Time) error

	// RemoveSecret removes a value. One that is gone is no error. It may return
	// ErrConflict while a workload mounts the value.
	RemoveSecret(ctx context.Context, id SecretID) error

	// InheritedSecret returns an ID under which workloads can mount the secret
	// that an older provider stored under this name, or ErrNotFound.
	InheritedSecret(ctx context.Context, name string) (SecretID, error)
}
