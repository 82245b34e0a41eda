// Package domains knows which function has each host and path.
//
// A domain is served only while two records agree: the function's revision in force
// declares it, and the host's record has granted it to that function. The host's record
// is where deploys race, so no two functions can both be granted a domain.
package domains

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Domains follows the records of functions and hosts.
type Domains struct {
	// Changed is raised when Hosts may have changed. It wakes one loop.
	Changed pace.Signal

	store                          *store.Store
	logger                         hclog.Logger
	changedFunctions, changedHosts *pace.Set[string]
	// unused is raised when a claim may have to be released.
	unused pace.Signal
	table  atomic.Pointer[table]

	mu sync.Mutex // held while the table is built
	// declared holds, by the name of its record, each function that has domains.
	declared map[string]declaration
}

// New must come before the store is loaded.
func New(records *store.Store, logger hclog.Logger) *Domains {
	d := &Domains{
		Changed: pace.NewSignal(), unused: pace.NewSignal(), store: records, logger: logger, declared: map[string]declaration{},
		changedFunctions: records.Functions.Subscribe(), changedHosts: records.Domains.Subscribe(),
	}
	d.table.Store(new(table))
	return d
}

// Run keeps the routes current, and releases the claims that nothing uses, until ctx ends.
func (d *Domains) Run(ctx context.Context) {
	var releasing sync.WaitGroup
	defer releasing.Wait()
	releasing.Go(func() { d.releaseUnused(ctx) })
	for ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-d.changedFunctions.Added:
		case <-d.changedHosts.Added:
		}
		d.Sync()
	}
}

// Sync routes by the records that the store has now. Run does so by itself, but a moment later.
func (d *Domains) Sync() {
	d.mu.Lock()
	defer d.mu.Unlock()
	changed := len(d.changedHosts.Take()) > 0
	for _, name := range d.changedFunctions.Take() {
		e := d.store.Functions.Cached(name)
		if e.Err != nil {
			continue // as with its calls, the earlier copy stays in force
		}
		if next := declarationOf(e.Value); !next.equal(d.declared[name]) {
			changed, d.declared[name] = true, next
			if next.id == (spec.ID{}) {
				delete(d.declared, name)
			}
		}
	}
	if changed {
		d.table.Store(d.build())
		d.Changed.Raise()
		d.unused.Raise()
	}
}
