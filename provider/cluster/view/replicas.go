package view

import (
	"cmp"
	"context"
	"net/netip"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/probe"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// watched is a replica that is being probed. Its fields are guarded by its function's lock.
type watched struct {
	addr    netip.AddrPort
	prober  *probe.Prober
	stop    pace.Signal
	verdict probe.Verdict
}

// watchReplicas probes just the replicas that their platform holds healthy.
func (f *Function) watchReplicas() {
	current := map[orchestrators.ReplicaID]bool{}
	for _, seen := range f.workloads {
		wanted := f.wanted(seen.ID)
		if wanted == nil || wanted.Dismissed() {
			continue
		}
		for _, replica := range seen.Replicas {
			if replica.State != orchestrators.Running {
				continue
			}
			w := f.watched[replica.ID]
			if w == nil {
				w = f.watch(replica, wanted)
				f.watched[replica.ID] = w
			}
			current[replica.ID] = w.addr == replica.Addr
		}
	}
	moved := false
	for id, w := range f.watched {
		if same, present := current[id]; !same {
			w.stop.Raise()
			delete(f.watched, id)
			moved = moved || present
		}
	}
	if moved {
		f.watchReplicas()
	}
}

func (f *Function) watch(replica orchestrators.Replica, workload *record.Workload) *watched {
	revision, pool := f.record.Revision(workload.Revision), f.pool
	w := &watched{addr: replica.Addr, stop: pace.NewSignal()}

	// Another machine's clock may be ahead of ours.
	startedAt := time.Now()
	if !replica.StartedAt.IsZero() && replica.StartedAt.Before(startedAt) {
		startedAt = replica.StartedAt
	}
	w.prober = probe.New(probe.Config{
		Dial: f.view.config.Dial, Addr: replica.Addr, ChildAddr: replica.ChildAddr,
		Probes: revision.Spec.Probes, StartedAt: startedAt, StartGrace: revision.StartGrace(),
		LastReply: func() time.Time { return pool.LastReply(replica.ID) },
		Report: func(verdict probe.Verdict) {
			if verdict.Lost {
				pool.Abort(replica.ID)
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			w.verdict = verdict
			f.publish()
		},
	})

	f.view.config.Go(func(ctx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		var probing sync.WaitGroup
		probing.Go(func() { w.prober.Run(ctx) })
		w.stop.Wait(ctx, pace.Forever)
		// Its platform may give a lost replica up before the probes do, and only they end its calls.
		for f.hasCalls(pool, replica.ID) && pace.Sleep(ctx, time.Second) {
		}
		cancel()
		probing.Wait()
	})
	return w
}

// hasCalls takes the lock so that the route which leaves the replica out is in place.
func (f *Function) hasCalls(pool *proxy.Pool, id orchestrators.ReplicaID) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return pool.InFlight(id) > 0
}

// recheck is called by the proxy, which holds no lock of ours.
func (f *Function) recheck(id orchestrators.ReplicaID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if w := f.watched[id]; w != nil {
		w.prober.Recheck()
	}
}

// sick reports whether it falls to the provider to replace an unhealthy replica.
// A platform that would restart it still does nothing within the start grace.
func (f *Function) sick(replica orchestrators.Replica, revision *record.Revision) bool {
	w := f.watched[replica.ID]
	if w == nil || !w.verdict.Sick {
		return false
	}
	age := time.Since(cmp.Or(replica.StartedAt, replica.CreatedAt))
	return !f.view.config.Cluster.RestartsUnhealthy || age < revision.StartGrace()
}
