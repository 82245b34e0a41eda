package storage

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func (s *Store) bucket() jetstream.KeyValue { return *s.values.Load() }

// Get returns version 0 for a key that has no value.
func (s *Store) Get(ctx context.Context, key string) (value []byte, version uint64, err error) {
	entry, err := s.bucket().Get(ctx, key)
	if errors.Is(err, jetstream.ErrKeyNotFound) {
		return nil, 0, nil
	}
	if err != nil {
		return nil, 0, unavailable(err)
	}
	return entry.Value(), entry.Revision(), nil
}

// Swap returns an orchestrators.ErrConflict if the key has another version.
func (s *Store) Swap(ctx context.Context, key string, value []byte, version uint64) (newVersion uint64, err error) {
	if version == 0 {
		newVersion, err = s.bucket().Create(ctx, key, value)
	} else {
		newVersion, err = s.bucket().Update(ctx, key, value, version)
	}
	if errors.Is(err, jetstream.ErrKeyExists) || errors.Is(err, jetstream.ErrKeyRevisionMismatch) {
		return 0, orchestrators.Errorf(orchestrators.ErrConflict, "%s has changed", key)
	}
	return newVersion, unavailable(err)
}

// Keys lists the keys that have a value.
func (s *Store) Keys(ctx context.Context) ([]string, error) {
	keys, err := s.bucket().Keys(ctx)
	if errors.Is(err, jetstream.ErrNoKeysFound) {
		return nil, nil
	}
	return keys, unavailable(err)
}

// Delete removes a key's value.
func (s *Store) Delete(ctx context.Context, key string) error {
	return unavailable(s.bucket().Delete(ctx, key))
}
