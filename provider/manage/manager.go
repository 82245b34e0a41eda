// Package manage does what users ask for. A write stores a record and returns;
// package reconcile then acts on it. A read is served from memory.
package manage

import (
	"context"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/domains"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/cluster/profiles"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/cluster/usage"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/recorder"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

const (
	// writeTimeout bounds a user's write once nothing but the orchestrator is left to ask.
	writeTimeout = 4 * time.Second
	// parallelMisses bounds the reads that callers can cause by asking for unknown names.
	parallelMisses = 4
	exclusive      = 1 << 30
)

// Resolver looks an image up in its registry.
type Resolver interface {
	Resolve(ctx context.Context, image string) (spec.Image, error)
}

// Config is the parts and settings that a Manager works with.
type Config struct {
	Driver   orchestrators.Driver
	Cluster  orchestrators.Cluster
	Store    *store.Store
	Tracker  *track.Tracker
	Peers    *peers.Peers
	Usage    *usage.Sampler
	Inputs   *inputs.Source
	Images   Resolver
	Events   *recorder.Recorder
	Profiles *profiles.File
	Domains  *domains.Domains
	// DescribeDomains returns a function's domains with their certificates.
	DescribeDomains func(spec.ID) []report.Domain
	// Schedule describes a function's schedule, if it has one.
	Schedule func(orchestrators.Owner) *report.Schedule
	// Backlog counts a function's async calls.
	Backlog func(spec.ID) report.Backlog
	// CallLimit is the provider's write_timeout.
	CallLimit time.Duration
}

// Manager reads and changes the installation for the API.
type Manager struct {
	config Config
	// author is the name of whoever makes the writes: see As.
	author                    string
	missSlots, tokenMissSlots *semaphore.Weighted
	// references is a lock with a context: shared by a write that refers to a secret or namespace, exclusive to one that deletes it.
	references *semaphore.Weighted
}

// New starts nothing.
func New(config Config) *Manager {
	return &Manager{config: config, missSlots: semaphore.NewWeighted(parallelMisses), tokenMissSlots: semaphore.NewWeighted(1), references: semaphore.NewWeighted(exclusive)}
}

// As returns the same manager, for the writes of one caller.
func (m *Manager) As(author string) *Manager {
	signed := *m
	signed.author = author
	return &signed
}

// addReferences makes a write that relies on a namespace and secrets staying.
func (m *Manager) addReferences(ctx context.Context, write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return withSemaphore(ctx, m.references, 1, func() error { return write(ctx) })
}

// deleteReferenced deletes something that other records may use, with those records current and none being added here.
func (m *Manager) deleteReferenced(ctx context.Context, write func() error) error {
	return withSemaphore(ctx, m.references, exclusive, func() error {
		if !m.config.Peers.Alone() {
			if err := m.config.Store.Sync(ctx); err != nil {
				return err
			}
		}
		return write()
	})
}

func withSemaphore(ctx context.Context, s *semaphore.Weighted, weight int64, work func() error) error {
	if err := s.Acquire(ctx, weight); err != nil {
		return orchestrators.NoAnswer(err)
	}
	defer s.Release(weight)
	return work()
}
