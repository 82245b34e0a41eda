// Package reconcile runs one loop for each function. A pass reads what the
// tracker knows, asks packages scaling and rollout what to do, and writes that.
package reconcile

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/cluster/usage"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/recorder"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/sweep"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

// parallelWrites bounds the loops that write at once, other than wakes.
const parallelWrites = 16

// Config is the parts and settings that the loops work with.
type Config struct {
	Driver  orchestrators.Driver
	Cluster orchestrators.Cluster
	Store   *store.Store
	Tracker *track.Tracker
	Peers   *peers.Peers
	Usage   *usage.Sampler
	Inputs  *inputs.Source
	Sweeper *sweep.Sweeper
	Events  *recorder.Recorder
	// CallLimit and HoldTimeout bound calls.
	CallLimit, HoldTimeout time.Duration
	// Backlog returns how many of a function's async calls run or are ready to, and when the first was submitted.
	Backlog func(spec.ID) (int, time.Time)
	// RolloutEnded is told of each rollout that this provider ends.
	RolloutEnded func(report.RolloutState)
	Logger       hclog.Logger
}

// Reconciler is all the loops. It is also what other providers ask about this one's calls.
type Reconciler struct {
	Config
	changedSecrets *pace.Set[string]
	writeSlots     *semaphore.Weighted

	mu    sync.Mutex
	loads peers.Loads
}

// New starts nothing.
func New(config Config) *Reconciler {
	return &Reconciler{
		Config: config, changedSecrets: config.Store.Secrets.Subscribe(), writeSlots: semaphore.NewWeighted(parallelWrites), loads: peers.Loads{},
	}
}

// Run starts a loop for each function that the tracker finds, until ctx ends.
func (r *Reconciler) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() { r.wakeUsersOfSecrets(ctx) })
	for f := range r.Tracker.Added.Each(ctx) {
		loops.Go(func() { newLoop(r, f).run(ctx) })
	}
}

func (r *Reconciler) wakeUsersOfSecrets(ctx context.Context) {
	for r.changedSecrets.Added.Wait(ctx, pace.Forever) {
		r.changedSecrets.Take()
		for _, f := range r.Tracker.Functions() {
			if current := f.Snapshot().Record; current.Live() && r.Inputs.SecretsChanged(current) {
				f.Changed.Raise()
			}
		}
	}
}

// Loads implements peers.Local.
func (r *Reconciler) Loads() peers.Loads {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.loads)
}

// reportLoad sets what other providers hear of a function. Nil says that it has had no call.
func (r *Reconciler) reportLoad(owner orchestrators.Owner, load *peers.Load) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if load == nil {
		delete(r.loads, owner)
	} else {
		r.loads[owner] = *load
	}
}

// Undrained implements peers.Local.
func (r *Reconciler) Undrained(ctx context.Context, owner orchestrators.Owner, version orchestrators.Version) ([]orchestrators.WorkloadID, error) {
	if r.Store.Functions.Cached(string(owner)).Version < version {
		if _, err := r.Store.Functions.Read(ctx, string(owner)); err != nil {
			return nil, err
		}
	}
	f := r.Tracker.Sync(owner)
	if f == nil {
		return nil, nil
	}
	// Without the record it cannot tell which replicas are withdrawn, and still calls them.
	return f.Undrained(), f.Snapshot().RecordErr
}
