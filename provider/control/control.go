// Package control makes every write: it stores what users ask for, and runs one
// loop per function that moves the workloads toward the record.
package control

import (
	"context"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/cluster/probe"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// parallelWrites bounds the loops that write at once, other than wakes.
	parallelWrites = 16
	// parallelMisses bounds the reads that callers can cause by asking for unknown names.
	parallelMisses = 4
	allReferences  = 1 << 30
	// firstProbeWait bounds how long a start waits to learn which replicas are available.
	firstProbeWait = time.Second
)

// Images looks images up and holds the registries' credentials.
type Images interface {
	Resolve(ctx context.Context, image string) (spec.Image, error)
	Login(image string) (*orchestrators.RegistryLogin, error)
}

// Config is the parts and settings that a Control works with.
type Config struct {
	Driver  orchestrators.Driver
	Cluster orchestrators.Cluster
	Images  Images
	// CallLimit, HoldTimeout and HoldLimit bound calls.
	CallLimit, HoldTimeout time.Duration
	HoldLimit              int
	Network                socket.Network
	Dial                   probe.Dial
	// PeerAddr is where other providers reach Peers, and PeerTransport reaches theirs.
	PeerAddr      netip.AddrPort
	PeerTransport http.RoundTripper
	// RolloutEnded is told of each rollout that this provider ends.
	RolloutEnded func(report.RolloutState)
	Logger       hclog.Logger
}

// Control is one provider's hold on an installation.
type Control struct {
	// Proxy takes calls, and Peers the questions of other providers.
	Proxy *proxy.Proxy
	Peers *peers.Peers

	config Config
	store  *store.Store
	view   *view.View

	// loaded is closed once the cluster has been read whole.
	loaded chan struct{}
	// life ends every task. Run cancels it.
	life  context.Context
	end   context.CancelFunc
	tasks sync.WaitGroup

	writeSlots, missSlots *semaphore.Weighted
	sweepDue              pace.Signal
	// references is held shared by a write that uses a secret or namespace, and whole by one that deletes it.
	references *semaphore.Weighted

	loadsMu sync.Mutex
	loads   peers.Loads
}

// New returns a Control that has read nothing. Call Load until it succeeds, and Run in any case.
func New(config Config) *Control {
	c := &Control{
		config: config, store: store.New(config.Driver, config.Logger), loaded: make(chan struct{}),
		writeSlots: semaphore.NewWeighted(parallelWrites), missSlots: semaphore.NewWeighted(parallelMisses),
		references: semaphore.NewWeighted(allReferences), sweepDue: pace.NewSignal(), loads: peers.Loads{},
	}
	c.life, c.end = context.WithCancel(context.Background())
	c.Proxy = proxy.New(proxy.Config{
		Timeout: config.CallLimit, HoldTimeout: config.HoldTimeout, HoldLimit: config.HoldLimit, Network: config.Network, Logger: config.Logger,
		Find: func(ctx context.Context, id spec.ID) error {
			_, err := c.find(ctx, id)
			return err
		},
	})
	c.view = view.New(view.Config{
		Driver: config.Driver, Cluster: config.Cluster, Store: c.store, Proxy: c.Proxy, Dial: config.Dial, Logger: config.Logger,
		Go: c.spawn, Tend: c.tend,
	})
	c.Peers = peers.New(peers.Config{
		Table: c.store.Providers, Addr: config.PeerAddr, Local: (*local)(c), Transport: config.PeerTransport, Logger: config.Logger,
	})
	c.store.Secrets.OnChange(c.secretChanged)
	return c
}

// Load joins the other providers, reads the cluster and probes the replicas.
// Once it has succeeded, the Control can be used.
func (c *Control) Load(ctx context.Context) error {
	if err := c.Peers.Join(ctx); err != nil {
		return err
	}
	if err := c.store.Load(ctx); err != nil {
		return err
	}
	if err := c.view.Read(ctx); err != nil {
		return err
	}
	close(c.loaded)
	unprobed := func(f *view.Function) bool { return !f.Snapshot().Probed }
	for began := time.Now(); time.Since(began) < firstProbeWait && slices.ContainsFunc(c.view.Functions(), unprobed); {
		time.Sleep(5 * time.Millisecond)
	}
	return nil
}

// Run tends the functions from when Load has succeeded until ctx ends.
func (c *Control) Run(ctx context.Context) {
	select {
	case <-c.loaded:
		c.spawn(c.view.Run)
		c.spawn(c.Peers.Run)
		c.spawn(c.sweepSecrets)
		<-ctx.Done()
	case <-ctx.Done():
	}
	c.end()
	c.tasks.Wait()
}

func (c *Control) spawn(task func(context.Context)) {
	if c.life.Err() == nil {
		c.tasks.Go(func() { task(c.life) })
	}
}

// holding does work while it holds that much of the semaphore.
func holding(ctx context.Context, slots *semaphore.Weighted, weight int64, work func() error) error {
	if err := slots.Acquire(ctx, weight); err != nil {
		return orchestrators.Errorf(orchestrators.ErrUnavailable, "the orchestrator is not answering: %w", err)
	}
	defer slots.Release(weight)
	return work()
}
