package store

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"slices"
	"sync"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// Entry is one record. Its zero value is a record that does not exist.
type Entry[T record.Value] struct {
	Version orchestrators.Version
	// Value is shared and must not be changed.
	Value *T
	// Err says why the record cannot be opened. It is then never written.
	Err error
}

// Table is the records of one kind.
type Table[T record.Value] struct {
	store       *Store
	kind        string
	logger      hclog.Logger
	subscribers []*pace.Set[string]

	// A name's lock is held from asking the orchestrator until the answer is
	// remembered, so the copy never goes back in time. Names share locks.
	locks [256]chan struct{}
	seed  maphash.Seed

	mu      sync.RWMutex
	entries map[string]Entry[T]
}

func newTable[T record.Value](s *Store, kind string, logger hclog.Logger) *Table[T] {
	t := &Table[T]{
		store: s, kind: kind, logger: logger,
		seed: maphash.MakeSeed(), entries: map[string]Entry[T]{},
	}
	for i := range t.locks {
		t.locks[i] = make(chan struct{}, 1)
	}
	s.tables[kind] = t
	return t
}

// Subscribe returns a set that gets the name of each record that changes. Call it before the store is loaded.
func (t *Table[T]) Subscribe() *pace.Set[string] {
	changed := pace.NewSet[string]()
	t.subscribers = append(t.subscribers, changed)
	return changed
}

// Cached returns the copy in memory.
func (t *Table[T]) Cached(name string) Entry[T] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.entries[name]
}

// All returns the copy of every record.
func (t *Table[T]) All() []Entry[T] {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.entries))
}

// Names returns the name of every record.
func (t *Table[T]) Names() []string {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Keys(t.entries))
}

// Read asks the orchestrator.
func (t *Table[T]) Read(ctx context.Context, name string) (e Entry[T], err error) {
	err = t.withLock(ctx, name, func() error {
		e, err = t.read(ctx, name)
		return err
	})
	return e, err
}

// Swap stores value, or deletes the record if it is nil, provided that the record is still at version.
func (t *Table[T]) Swap(ctx context.Context, name string, version orchestrators.Version, value *T) error {
	return t.withLock(ctx, name, func() error {
		err := t.write(ctx, name, version, value)
		if errors.Is(err, orchestrators.ErrConflict) {
			_, readErr := t.read(ctx, name)
			return errors.Join(err, readErr)
		}
		return err
	})
}

// Update stores what change returns for the current value. Nil stands for no
// record both ways, and returning the argument stores nothing. change may be
// called more than once.
func (t *Table[T]) Update(ctx context.Context, name string, change func(current *T) (*T, error)) error {
	return t.withLock(ctx, name, func() error {
		e := t.Cached(name)
		for fresh := false; ; fresh = true {
			next, err := e.Value, e.Err
			if err == nil {
				next, err = change(e.Value)
			}
			if err == nil && next != e.Value {
				if err = t.write(ctx, name, e.Version, next); !errors.Is(err, orchestrators.ErrConflict) {
					return err
				}
			} else if fresh {
				// Only the orchestrator's own copy can justify a refusal or doing nothing.
				return err
			}
			tried := e.Version
			var readErr error
			if e, readErr = t.read(ctx, name); readErr != nil {
				return readErr
			}
			if fresh && e.Version == tried {
				return err
			}
		}
	})
}

func (t *Table[T]) withLock(ctx context.Context, name string, work func() error) error {
	lock := t.locks[maphash.String(t.seed, name)%uint64(len(t.locks))]
	select {
	case lock <- struct{}{}:
		defer func() { <-lock }()
		return work()
	case <-ctx.Done():
		return orchestrators.NoAnswer(ctx.Err())
	}
}

func (t *Table[T]) key(name string) orchestrators.RecordKey {
	return orchestrators.RecordKey(t.kind + "-" + name)
}

func (t *Table[T]) read(ctx context.Context, name string) (Entry[T], error) {
	r, err := t.store.records.GetRecord(ctx, t.key(name))
	if errors.Is(err, orchestrators.ErrNotFound) {
		r, err = orchestrators.Record{}, nil
	}
	if err != nil {
		return Entry[T]{}, err
	}
	t.remember(name, r)
	return t.Cached(name), nil
}

func (t *Table[T]) write(ctx context.Context, name string, version orchestrators.Version, value *T) error {
	if value == nil {
		if err := t.store.records.DeleteRecord(ctx, t.key(name), version); err != nil {
			return err
		}
		t.set(name, Entry[T]{})
		return nil
	}
	if err := t.checkFormat(ctx, name, value); err != nil {
		return err
	}
	data, err := record.Encode(value)
	if err != nil {
		return err
	}
	if len(data) > orchestrators.MaxRecordBytes {
		return orchestrators.Invalid("the record would take %d bytes, and the limit is %d", len(data), orchestrators.MaxRecordBytes)
	}
	stored, err := t.store.records.PutRecord(ctx, orchestrators.Record{Key: t.key(name), Version: version, Data: data})
	if err != nil {
		return err
	}
	if bytes.Equal(stored.Data, data) {
		t.set(name, Entry[T]{Version: stored.Version, Value: value})
	} else {
		t.remember(name, stored)
	}
	return nil
}

func (t *Table[T]) remember(name string, r orchestrators.Record) {
	if r.Version == t.version(name) {
		return
	}
	e := Entry[T]{Version: r.Version}
	if r.Version != 0 {
		var err error
		if e.Value, err = record.Decode[T](r.Data); err != nil {
			e.Err = orchestrators.Errorf(orchestrators.ErrUnavailable, "record %s is left untouched because %w", r.Key, err)
			t.logger.Error(e.Err.Error())
		}
	}
	t.set(name, e)
}

func (t *Table[T]) set(name string, e Entry[T]) {
	t.mu.Lock()
	if e.Version == 0 {
		delete(t.entries, name)
	} else {
		t.entries[name] = e
	}
	t.mu.Unlock()
	for _, changed := range t.subscribers {
		changed.Add(name)
	}
}

func (t *Table[T]) version(name string) orchestrators.Version { return t.Cached(name).Version }

func (t *Table[T]) refresh(ctx context.Context, name string) error {
	_, err := t.Read(ctx, name)
	return err
}

func (t *Table[T]) keys() []orchestrators.RecordKey {
	t.mu.RLock()
	defer t.mu.RUnlock()
	keys := make([]orchestrators.RecordKey, 0, len(t.entries))
	for name := range t.entries {
		keys = append(keys, t.key(name))
	}
	return keys
}
