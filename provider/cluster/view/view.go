// Package view holds what exists and what is available: each function's record,
// its workloads as last read, and what the probes found. One set of available
// replicas feeds both routing and status.
package view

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
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// Config is what a View reads from and writes to.
type Config struct {
	Driver  orchestrators.Driver
	Cluster orchestrators.Cluster
	Store   *store.Store
	Proxy   *proxy.Proxy
	Dial    probe.Dial
	Logger  hclog.Logger
	// Go runs a task until the provider stops.
	Go func(task func(context.Context))
	// Tend is run by Go for each function. It returns when Forget succeeds.
	Tend func(context.Context, *Function)
}

// View is every function of the installation.
type View struct {
	config Config
	// tickets order reads of workloads among themselves and against records.
	tickets atomic.Uint64
	// inTouchSince is when the current watch began.
	inTouchSince atomic.Pointer[time.Time]

	dirtyOwners  *dirtySet[orchestrators.Owner]
	dirtyRecords *dirtySet[orchestrators.RecordKey]
	dirtyAll     *dirtySet[struct{}]

	mu        sync.RWMutex
	functions map[orchestrators.Owner]*Function
}

// New returns an empty view that follows the store's functions.
func New(config Config) *View {
	v := &View{
		config:       config,
		dirtyOwners:  newDirtySet[orchestrators.Owner](),
		dirtyRecords: newDirtySet[orchestrators.RecordKey](),
		dirtyAll:     newDirtySet[struct{}](),
		functions:    map[orchestrators.Owner]*Function{},
	}
	v.inTouchSince.Store(new(time.Now()))
	config.Store.Functions.OnChange(func(name string, e store.Entry[record.Function]) {
		v.with(orchestrators.Owner(name), func(f *Function) { f.setRecord(e) })
	})
	return v
}

// Function returns nil for an owner with neither record nor workload.
func (v *View) Function(owner orchestrators.Owner) *Function {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return v.functions[owner]
}

// Functions returns them all.
func (v *View) Functions() []*Function {
	v.mu.RLock()
	defer v.mu.RUnlock()
	return slices.Collect(maps.Values(v.functions))
}

// InTouchSince returns when the orchestrator was last regained.
func (v *View) InTouchSince() time.Time { return *v.inTouchSince.Load() }

// Forget drops f if nothing is left of it, and reports whether it did.
func (v *View) Forget(f *Function) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.entry.Version == 0 && len(f.workloads) == 0 {
		f.forgotten = true
		delete(v.functions, f.Owner)
	}
	return f.forgotten
}

// with calls change on the owner's function, made if need be, under its lock.
func (v *View) with(owner orchestrators.Owner, change func(*Function)) {
	for done := false; !done; {
		v.mu.Lock()
		f, known := v.functions[owner]
		if !known {
			f = newFunction(v, owner)
			v.functions[owner] = f
		}
		v.mu.Unlock()

		f.mu.Lock()
		if done = !f.forgotten; done {
			change(f)
		}
		f.mu.Unlock()
		if !known {
			v.config.Go(func(ctx context.Context) { v.config.Tend(ctx, f) })
		}
	}
}

// Read reads the workloads of these owners, or of all if none is named.
func (v *View) Read(ctx context.Context, owners ...orchestrators.Owner) error {
	ticket := v.tickets.Add(1)
	workloads, err := v.config.Driver.ListWorkloads(ctx, owners...)
	if err != nil {
		return err
	}
	found := map[orchestrators.Owner][]orchestrators.Workload{}
	if len(owners) == 0 {
		for _, f := range v.Functions() {
			found[f.Owner] = nil
		}
	}
	for _, owner := range owners {
		if v.Function(owner) != nil {
			found[owner] = nil
		}
	}
	for _, w := range workloads {
		found[w.ID.Owner()] = append(found[w.ID.Owner()], w)
	}
	for owner, workloads := range found {
		v.with(owner, func(f *Function) { f.setWorkloads(ticket, workloads) })
	}
	return nil
}

// Poll asks for f's workloads to be read soon, along with any others that are due.
func (v *View) Poll(f *Function) { v.dirtyOwners.add(f.Owner) }
