package async

import "context"

// Get reads a small value that all providers share. An absent key has version 0.
// A key is made of letters, digits, dashes, underscores and inner dots.
func (q *Queue) Get(ctx context.Context, key string) (value []byte, version uint64, err error) {
	if err := q.Problem(); err != nil {
		return nil, 0, err
	}
	return q.store.Get(ctx, key)
}

// Swap writes a value if the key still has that version, and else returns an orchestrators.ErrConflict.
func (q *Queue) Swap(ctx context.Context, key string, value []byte, version uint64) (newVersion uint64, err error) {
	if err := q.Problem(); err != nil {
		return 0, err
	}
	return q.store.Swap(ctx, key, value, version)
}

// Keys lists the keys that have a value.
func (q *Queue) Keys(ctx context.Context) ([]string, error) {
	if err := q.Problem(); err != nil {
		return nil, err
	}
	return q.store.Keys(ctx)
}

// Delete removes a key's value, if it has one.
func (q *Queue) Delete(ctx context.Context, key string) error {
	if err := q.Problem(); err != nil {
		return err
	}
	return q.store.Delete(ctx, key)
}
