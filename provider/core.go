package provider

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/netip"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/async/schedule"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/cluster/probe"
	"github.com/faas-caravan/faas-caravan/provider/cluster/profiles"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/cluster/usage"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/manage"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/reconcile"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/recorder"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/sweep"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
	"github.com/faas-caravan/faas-caravan/provider/serve/access"
)

// core is every part that needs the cluster, from the store up.
type core struct {
	store      *store.Store
	peers      *peers.Peers
	proxy      *proxy.Proxy
	tracker    *track.Tracker
	usage      *usage.Sampler
	sweeper    *sweep.Sweeper
	recorder   *recorder.Recorder
	reconciler *reconcile.Reconciler
	queue      *async.Queue
	scheduler  *schedule.Scheduler
	sites      *sites
	services   *inputs.Services
	manager    *manage.Manager
	guard      *access.Guard
	logs       *logs.Logs
	// peerHandler answers the other providers.
	peerHandler http.Handler
}

// links is how a core finds replicas and other providers, and is found.
type links struct {
	dial     probe.Dial
	peers    http.RoundTripper
	peerAddr netip.AddrPort
}

// newCore reads nothing and starts nothing.
func newCore(config Config, cluster orchestrators.Cluster, links links, memory *budget.Budget) *core {
	c, id := new(core), rand.Text()[:12]
	driver, logger, callLimit := config.Driver, config.Logger, config.Server.WriteTimeout

	c.store = store.New(driver, id, logger)
	c.peers = peers.New(peers.Config{ID: id, Store: c.store, Addr: links.peerAddr, Transport: links.peers, Logger: logger})
	c.services = inputs.NewServices(driver, c.store.Functions, logger)
	source := &inputs.Source{Services: c.services, Secrets: c.store.Secrets, Logins: config.Images, NodesOwnLogins: config.NodesOwnLogins, Peers: c.peers}
	c.proxy = proxy.New(proxy.Config{
		Timeout: callLimit, HoldTimeout: config.HoldTimeout, HoldLimit: config.HoldLimit, Network: config.Network, Seed: config.Seed, Logger: logger,
		Find: func(ctx context.Context, id spec.ID) error {
			_, err := c.manager.Status(ctx, id)
			return err
		},
		Identify: func(call *fasthttp.RequestCtx) token.Caller { return c.guard.Caller(call) },
	})
	c.tracker = track.New(track.Config{Driver: driver, Cluster: cluster, Store: c.store, Proxy: c.proxy, Dial: links.dial, Logger: logger})
	c.usage = usage.New(driver, logger)
	c.recorder = recorder.New(c.store, driver, logger)
	c.sweeper = sweep.New(driver, c.store, logger)
	c.queue = async.New(async.Config{
		Settings: config.Async, Proxy: c.proxy, Budget: memory, Logger: logger,
		Find:      func(ctx context.Context, id spec.ID) (spec.Async, error) { return c.manager.Async(ctx, id) },
		Functions: func() []spec.ID { return c.manager.IDs() },
	})
	c.reconciler = reconcile.New(reconcile.Config{
		Driver: driver, Cluster: cluster, Store: c.store, Tracker: c.tracker, Peers: c.peers, Inputs: source, Sweeper: c.sweeper, Events: c.recorder, Usage: c.usage,
		CallLimit: callLimit, HoldTimeout: config.HoldTimeout, Backlog: c.queue.Due, RolloutEnded: config.Metrics.RolloutEnded, Logger: logger,
	})
	c.scheduler = schedule.New(schedule.Config{
		Functions: c.store.Functions, Queue: c.queue, Wake: c.tracker.ExpectCall, Off: config.SchedulesOff, Logger: logger,
	})
	c.sites = newSites(config, c.store)
	c.manager = manage.New(manage.Config{
		Driver: driver, Cluster: cluster, Store: c.store, Tracker: c.tracker, Peers: c.peers, Inputs: source, Images: config.Images, CallLimit: callLimit,
		Events: c.recorder, Schedule: c.scheduler.Status, Backlog: c.queue.Backlog, Usage: c.usage, Domains: c.sites.Domains, DescribeDomains: c.sites.describe,
		Profiles: profiles.NewFile(config.ProfilesFile),
	})
	c.guard = access.New(config.Credentials, c.manager, logger)
	c.logs = logs.New(driver, c.manager, logger)
	c.peerHandler = c.peers.Handler(c.reconciler)
	return c
}

// load joins the other providers and reads the cluster. It is called until it succeeds.
func (c *core) load(ctx context.Context) error {
	if err := c.peers.Join(ctx); err != nil {
		return err
	}
	if err := c.store.Load(ctx); err != nil {
		return err
	}
	return c.tracker.Load(ctx)
}

// run follows load, and returns once ctx has ended and every loop with it.
func (c *core) run(ctx context.Context) {
	var parts sync.WaitGroup
	for _, run := range []func(context.Context){c.tracker.Run, c.peers.Run, c.reconciler.Run, c.recorder.Run, c.sweeper.Run, c.usage.Run, c.queue.Run, c.scheduler.Run, c.sites.run, c.services.Run} {
		parts.Go(func() { run(ctx) })
	}
	parts.Wait()
}
