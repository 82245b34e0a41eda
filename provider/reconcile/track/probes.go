package track

import (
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

// probedReplica is a replica that is being probed.
type probedReplica struct {
	function *Function
	pool     *proxy.Pool
	id       orchestrators.ReplicaID
	addr     netip.AddrPort
	prober   *probe.Prober
	stop     pace.Signal
	// verdict is guarded by the function's lock.
	verdict probe.Verdict
}

// followReplicas probes just the replicas that their platform holds healthy, and returns their verdicts.
func (f *Function) followReplicas() map[orchestrators.ReplicaID]probe.Verdict {
	verdicts := map[orchestrators.ReplicaID]probe.Verdict{}
	for _, seen := range f.facts.Workloads {
		wanted := f.facts.Wanted(seen.ID)
		if wanted == nil || wanted.Obsolete() {
			continue
		}
		for _, replica := range seen.Replicas {
			if replica.State != orchestrators.Running {
				continue
			}
			if p := f.probed[replica.ID]; p == nil || p.addr != replica.Addr {
				f.stopProbing(replica.ID)
				f.startProbing(replica, f.facts.Record.Revision(wanted.Revision))
			}
			verdicts[replica.ID] = f.probed[replica.ID].verdict
		}
	}
	for id := range f.probed {
		if _, current := verdicts[id]; !current {
			f.stopProbing(id)
		}
	}
	return verdicts
}

func (f *Function) startProbing(replica orchestrators.Replica, revision *record.Revision) {
	// Another machine's clock may be ahead of ours.
	startedAt := time.Now()
	if !replica.StartedAt.IsZero() && replica.StartedAt.Before(startedAt) {
		startedAt = replica.StartedAt
	}
	p := &probedReplica{function: f, pool: f.pool, id: replica.ID, addr: replica.Addr, stop: pace.NewSignal()}
	p.prober = probe.New(probe.Config{
		Dial: f.tracker.config.Dial, Addr: replica.Addr, ChildAddr: replica.ChildAddr,
		Probes: revision.Spec.Probes, StartedAt: startedAt, StartGrace: revision.StartGrace(),
		LastReply: func() time.Time { return p.pool.LastReply(p.id) }, Report: p.takeVerdict,
	})
	f.probed[replica.ID] = p
	f.tracker.newProbes.Add(p)
}

func (f *Function) stopProbing(id orchestrators.ReplicaID) {
	if p := f.probed[id]; p != nil {
		p.stop.Raise()
		delete(f.probed, id)
	}
}

// recheck is called by the proxy, which holds no lock of ours.
func (f *Function) recheck(id orchestrators.ReplicaID) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if p := f.probed[id]; p != nil {
		p.prober.Recheck()
	}
}

func (p *probedReplica) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	var probing sync.WaitGroup
	probing.Go(func() { p.prober.Run(ctx) })
	p.stop.Wait(ctx, pace.Forever)
	// Its platform may give a lost replica up before the probes do, and only they end its calls.
	for p.hasCalls() && pace.Sleep(ctx, time.Second) {
	}
	cancel()
	probing.Wait()
}

func (p *probedReplica) takeVerdict(verdict probe.Verdict) {
	if verdict.Lost {
		p.pool.Abort(p.id)
	}
	p.function.mu.Lock()
	defer p.function.mu.Unlock()
	p.verdict = verdict
	p.function.reroute()
}

// hasCalls takes the lock so that the route which leaves the replica out is in place.
func (p *probedReplica) hasCalls() bool {
	p.function.mu.Lock()
	defer p.function.mu.Unlock()
	return p.pool.InFlight(p.id) > 0
}
