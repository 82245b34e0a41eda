package usage

import (
	"context"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	readTimeout = 2 * time.Second
	// refreshWait is the most that a user's read waits for newer figures, and refreshGap the least time between two such readings.
	refreshWait, refreshGap = 500 * time.Millisecond, time.Second
)

// batch is replicas on one node, with copies that can be used without the lock.
type batch struct {
	replicas []*replica
	asked    []orchestrators.Replica
}

// Run reads the replicas that are due until ctx ends. A silent node delays no other.
func (s *Sampler) Run(ctx context.Context) {
	var readers sync.WaitGroup
	defer readers.Wait()
	for round := 0; pace.Sleep(ctx, pace.UntilNext(scaling.Interval)); round++ {
		s.mu.Lock()
		for node, b := range byNode(s.due(time.Now(), round)) {
			s.reading[node] = true
			readers.Go(func() { s.readNode(ctx, node, b) })
		}
		s.mu.Unlock()
	}
}

func (s *Sampler) readNode(ctx context.Context, node string, b batch) {
	readCtx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	figures, err := s.meter.Usage(readCtx, b.asked)

	s.mu.Lock()
	defer s.mu.Unlock()
	for _, r := range b.replicas {
		r.readAt = time.Time{}
	}
	b.take(figures)
	delete(s.reading, node)
	if err == nil {
		delete(s.failing, node)
	} else if !s.failing[node] && ctx.Err() == nil {
		s.failing[node] = true
		s.logger.Warn("a node's replicas have no CPU or memory figures", "node", b.asked[0].NodeName, "error", err)
	}
}

// Refresh reads a function's replicas for a user who is waiting. Those that do not answer in time keep their figures.
func (s *Sampler) Refresh(ctx context.Context, owner orchestrators.Owner) {
	ctx, cancel := context.WithTimeout(ctx, refreshWait)
	defer cancel()
	var readers sync.WaitGroup
	defer readers.Wait()

	s.mu.Lock()
	defer s.mu.Unlock()
	var old []*replica
	for _, r := range s.replicasOf(owner) {
		if time.Since(r.askedAt) >= refreshGap {
			old = append(old, r)
		}
	}
	for _, b := range byNode(old) {
		readers.Go(func() {
			figures, _ := s.meter.Usage(ctx, b.asked)
			s.mu.Lock()
			defer s.mu.Unlock()
			b.take(figures)
		})
	}
}

// byNode also marks the replicas as asked about.
func byNode(replicas []*replica) map[string]batch {
	batches, now := map[string]batch{}, time.Now()
	for _, r := range replicas {
		r.askedAt = now
		b := batches[r.NodeID]
		batches[r.NodeID] = batch{append(b.replicas, r), append(b.asked, r.Replica)}
	}
	return batches
}

func (b batch) take(figures map[orchestrators.ReplicaID]orchestrators.Usage) {
	now := time.Now()
	for _, r := range b.replicas {
		if usage, found := figures[r.ID]; found {
			r.usage, r.readAt = usage, now
		}
		if r.function.class >= scalingIdle {
			r.function.changed.Raise()
		}
	}
}
