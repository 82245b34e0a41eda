// Package track follows each function's record, workloads and probes, and keeps
// its pool routed to the replicas that are available. It writes nothing to the cluster.
package track

import (
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/probe"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

// firstProbeWait bounds how long a start waits to learn which replicas are available.
const firstProbeWait = time.Second

// Config is what a Tracker reads from, and the proxy that it routes.
type Config struct {
	Driver  orchestrators.Driver
	Cluster orchestrators.Cluster
	Store   *store.Store
	Proxy   *proxy.Proxy
	Dial    probe.Dial
	Logger  hclog.Logger
}

// Tracker holds every function of the installation.
type Tracker struct {
	// Added gets each function once, when it is first seen.
	Added *pace.Set[*Function]

	config Config
	// sequence orders reads of workloads among themselves and against records.
	sequence atomic.Uint64
	// connectedSince is when the current watch began.
	connectedSince atomic.Pointer[time.Time]

	changedRecords *pace.Set[string]
	newProbes      *pace.Set[*probedReplica]
	// These hold what must be read again.
	staleOwners  *pace.Set[orchestrators.Owner]
	staleRecords *pace.Set[orchestrators.RecordKey]
	staleAll     *pace.Set[struct{}]

	mu        sync.RWMutex
	functions map[orchestrators.Owner]*Function
}

// New returns a tracker that knows no function.
func New(config Config) *Tracker {
	t := &Tracker{
		Added: pace.NewSet[*Function](), config: config,
		changedRecords: config.Store.Functions.Subscribe(), newProbes: pace.NewSet[*probedReplica](),
		staleOwners: pace.NewSet[orchestrators.Owner](), staleRecords: pace.NewSet[orchestrators.RecordKey](), staleAll: pace.NewSet[struct{}](),
		functions: map[orchestrators.Owner]*Function{},
	}
	t.connectedSince.Store(new(time.Now()))
	return t
}

// Load takes in the store's records and reads every workload. It comes before Run.
func (t *Tracker) Load(ctx context.Context) error {
	for _, name := range t.changedRecords.Take() {
		t.Sync(orchestrators.Owner(name))
	}
	return t.ReadWorkloads(ctx)
}

// Run follows the cluster and probes the replicas until ctx ends. While the orchestrator is away, all stays as it was.
func (t *Tracker) Run(ctx context.Context) {
	var parts sync.WaitGroup
	defer parts.Wait()
	parts.Go(func() { t.followHints(ctx) })
	parts.Go(func() {
		for name := range t.changedRecords.Each(ctx) {
			t.Sync(orchestrators.Owner(name))
		}
	})
	for replica := range t.newProbes.Each(ctx) {
		parts.Go(func() { replica.run(ctx) })
	}
}

// WaitProbed waits, for a moment at most, until Run has probed every replica.
func (t *Tracker) WaitProbed(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, firstProbeWait)
	defer cancel()
	unprobed := func(f *Function) bool { return !f.Snapshot().Probed() }
	for slices.ContainsFunc(t.Functions(), unprobed) && pace.Sleep(ctx, 5*time.Millisecond) {
	}
}

// Sync routes a function by the record that the store has now, and returns it
// as Function does. Run does so by itself, but a moment later.
func (t *Tracker) Sync(owner orchestrators.Owner) *Function {
	if t.Function(owner) == nil && t.config.Store.Functions.Cached(string(owner)).Version == 0 {
		return nil
	}
	return t.change(owner, (*Function).takeRecord)
}

// ReadWorkloads reads those of these owners, or of all if none is named.
func (t *Tracker) ReadWorkloads(ctx context.Context, owners ...orchestrators.Owner) error {
	sequence := t.sequence.Add(1)
	workloads, err := t.config.Driver.ListWorkloads(ctx, owners...)
	if err != nil {
		return err
	}
	found := map[orchestrators.Owner][]orchestrators.Workload{}
	if len(owners) == 0 {
		for _, f := range t.Functions() {
			found[f.Owner] = nil
		}
	}
	for _, owner := range owners {
		if t.Function(owner) != nil {
			found[owner] = nil
		}
	}
	for _, w := range workloads {
		found[w.ID.Owner()] = append(found[w.ID.Owner()], w)
	}
	for owner, workloads := range found {
		t.change(owner, func(f *Function) { f.takeWorkloads(sequence, workloads) })
	}
	return nil
}

// Poll asks for a function's workloads to be read soon, along with any others that are due.
func (t *Tracker) Poll(owner orchestrators.Owner) { t.staleOwners.Add(owner) }

// ExpectCall has a function woken, and kept awake until that time.
func (t *Tracker) ExpectCall(owner orchestrators.Owner, until time.Time) {
	if f := t.Sync(owner); f != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.expectedUntil = until
		f.Changed.Raise()
	}
}

// Function returns nil for an owner with neither record nor workload.
func (t *Tracker) Function(owner orchestrators.Owner) *Function {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return t.functions[owner]
}

// Functions returns them all.
func (t *Tracker) Functions() []*Function {
	t.mu.RLock()
	defer t.mu.RUnlock()
	return slices.Collect(maps.Values(t.functions))
}

// ConnectedSince returns when the orchestrator was last regained.
func (t *Tracker) ConnectedSince() time.Time { return *t.connectedSince.Load() }

// Forget drops f if nothing is left of it, and reports whether it did.
func (t *Tracker) Forget(f *Function) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.version == 0 && len(f.facts.Workloads) == 0 {
		f.forgotten = true
		delete(t.functions, f.Owner)
	}
	return f.forgotten
}

// change calls edit on the owner's function, made if need be, under its lock.
func (t *Tracker) change(owner orchestrators.Owner, edit func(*Function)) *Function {
	for {
		t.mu.Lock()
		f, known := t.functions[owner]
		if !known {
			f = newFunction(t, owner)
			t.functions[owner] = f
		}
		t.mu.Unlock()

		f.mu.Lock()
		current := !f.forgotten
		if current {
			edit(f)
		}
		f.mu.Unlock()
		if !known {
			t.Added.Add(f)
		}
		if current {
			return f
		}
	}
}
