package pace

import (
	"context"
	"iter"
	"maps"
	"slices"
	"sync"
)

// Set holds what one loop has yet to look at. Adding never blocks.
type Set[K comparable] struct {
	// Added is raised by each Add.
	Added Signal

	mu   sync.Mutex
	keys map[K]struct{}
}

// NewSet returns an empty set.
func NewSet[K comparable]() *Set[K] { return &Set[K]{Added: NewSignal(), keys: map[K]struct{}{}} }

// Add adds the keys that are not in the set.
func (s *Set[K]) Add(keys ...K) {
	s.mu.Lock()
	for _, key := range keys {
		s.keys[key] = struct{}{}
	}
	s.mu.Unlock()
	s.Added.Raise()
}

// Take empties the set, and returns what it held.
func (s *Set[K]) Take() []K {
	s.mu.Lock()
	defer s.mu.Unlock()
	keys := slices.Collect(maps.Keys(s.keys))
	clear(s.keys)
	return keys
}

// Each takes and yields the keys as they are added, until ctx ends.
func (s *Set[K]) Each(ctx context.Context) iter.Seq[K] {
	return func(yield func(K) bool) {
		for s.Added.Wait(ctx, Forever) {
			for _, key := range s.Take() {
				if !yield(key) {
					return
				}
			}
		}
	}
}
