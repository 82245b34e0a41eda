// Package provider wires the parts together, and starts and stops them in order.
package provider

import (
	"cmp"
	"context"
	"errors"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/profiles"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
	"github.com/faas-caravan/faas-caravan/provider/manage"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
	"github.com/faas-caravan/faas-caravan/provider/serve/console"
	"github.com/faas-caravan/faas-caravan/provider/serve/console/history"
	"github.com/faas-caravan/faas-caravan/provider/serve/metrics"
	"github.com/faas-caravan/faas-caravan/provider/serve/public"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
	"github.com/faas-caravan/faas-caravan/provider/serve/submit"
)

const leaveTimeout = 2 * time.Second

var (
	errStarting = errors.New("starting")
	errStopping = errors.New("shutting down")
)

// Images looks images up and holds the registries' credentials.
type Images interface {
	manage.Resolver
	inputs.Logins
}

// Config is the provider's settings and the parts that its caller chooses.
type Config struct {
	Driver  orchestrators.Driver
	Metrics *metrics.Metrics
	Logger  hclog.Logger
	// Network carries calls, probes and the questions between providers. By default it is the machine's.
	Network socket.Network
	// Seed fixes which calls go to a revision on trial. By default that is left to chance.
	Seed uint64

	Server      server.Config
	Public      Public
	Console     Console
	MetricsPort int
	// AdvertiseAddress, if not valid, is found from the route to the replicas.
	AdvertiseAddress netip.Addr
	// Credentials guard the API. Nil leaves it open.
	Credentials     *auth.BasicAuthCredentials
	Standalone      bool
	Release, Commit string
	Async           async.Settings
	// SchedulesOff leaves schedules to a cron connector.
	SchedulesOff bool

	// ProfilesFile may be empty, for none.
	ProfilesFile string
	Images       Images
	// NodesOwnLogins says that the orchestrator is given no registry login.
	NodesOwnLogins               bool
	HoldTimeout, ShutdownTimeout time.Duration
	HoldLimit                    int
}

// Provider is one running faas-caravan.
type Provider struct {
	config Config
	server *server.Server
	// unready is why calls should go elsewhere, or nil.
	unready atomic.Pointer[error]
	// serving is nil until the cluster has been read.
	serving atomic.Pointer[parts]
}

type parts struct {
	*core
	api    *api.API
	submit *submit.Handler
	public *public.Handler
	// These are nil if the console is off.
	console *console.Console
	history *history.History
}

func (s *parts) serveCall(c *fasthttp.RequestCtx) {
	if submit.Wanted(c) {
		s.submit.Serve(c)
	} else {
		s.proxy.Serve(c)
	}
}

// New checks the settings. It opens no port and asks nothing of the orchestrator.
func New(config Config) (*Provider, error) {
	if _, err := profiles.NewFile(config.ProfilesFile).Read(); err != nil {
		return nil, err
	}
	config.Network = cmp.Or[socket.Network](config.Network, socket.TCP{})
	config.Server.Network = config.Network
	p := &Provider{config: config}
	p.unready.Store(&errStarting)
	config.Server.Others = slices.Concat(config.Server.Others, p.publicPorts(), p.consolePorts())
	var err error
	p.server, err = server.New(config.Server,
		p.whenLoaded((*parts).serveCall),
		p.whenLoaded(func(s *parts, c *fasthttp.RequestCtx) { s.api.Serve(c) }))
	return p, err
}

// Run serves until ctx ends, and then until the calls have finished.
func (p *Provider) Run(ctx context.Context) error {
	// The loops outlive ctx: a held call still needs its replica started.
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer func() {
		end()
		running.Wait()
		// Only now, or a renewal of the lease would put this provider back.
		if s := p.serving.Load(); s != nil {
			p.leave(context.WithoutCancel(ctx), s)
		}
	}()

	side, err := p.listenOnMetricsPort()
	if err != nil {
		return err
	}
	defer side.Close()

	stopped := make(chan error, 1)
	listen := sync.OnceValue(func() error {
		if err := p.server.Listen(); err != nil {
			return err
		}
		go func() { stopped <- p.server.Serve() }()
		return nil
	})
	// A shared port must not take a predecessor's calls before it can serve them.
	if !p.config.Server.ReusePort {
		if err := listen(); err != nil {
			return err
		}
	}

	c, cluster, err := p.connect(ctx)
	if c == nil {
		return err
	}
	running.Go(func() { c.run(life) })
	c.sites.Sync()
	c.tracker.WaitProbed(ctx)
	p.config.Metrics.Follow(c.manager.All, metrics.Usage(c.usage.All), c.proxy, c.queue, metrics.Certificates(c.sites.allCertificates))
	s := &parts{core: c, public: c.publicHandler(), submit: &submit.Handler{Queue: c.queue, Identify: c.guard.Caller, Logger: p.config.Logger}, api: api.New(api.Config{
		Control: c.manager, WritesBy: func(author string) api.Writes { return c.manager.As(author) }, Tokens: c.manager,
		Guard: c.guard, Queue: c.queue, Logs: c.logs, Standalone: p.config.Standalone,
		Orchestrator: cluster.Orchestrator, Release: p.config.Release, Commit: p.config.Commit, Ready: p.ready, Logger: p.config.Logger,
	})}
	if p.config.hasConsole() {
		s.addConsole(p.config, cluster.Orchestrator)
		running.Go(func() { s.history.Run(life) })
	}
	p.serving.Store(s)
	if err := listen(); err != nil {
		return err
	}
	p.unready.Store(nil)
	p.config.Logger.Info("ready", "port", p.server.Port(), "functions", len(s.manager.All()), "release", p.config.Release)

	renewing, stopRenewing := context.WithCancel(ctx)
	running.Go(func() { c.sites.renew(renewing) })

	var failure error
	select {
	case <-ctx.Done():
	case failure = <-stopped:
	}
	stopRenewing()
	p.unready.Store(&errStopping)
	p.config.Logger.Info("finishing calls", "limit", p.config.ShutdownTimeout)
	s.logs.Close()
	deadline, cancel := context.WithTimeout(life, p.config.ShutdownTimeout)
	defer cancel()
	var deliveries sync.WaitGroup
	defer deliveries.Wait()
	deliveries.Go(func() {
		if !s.queue.Stop(deadline) {
			p.config.Logger.Warn("cut the async calls that outlasted shutdown_timeout: they will be delivered again")
		}
	})
	if err := p.server.Shutdown(deadline); err != nil {
		p.config.Logger.Warn("cut the calls that outlasted shutdown_timeout", "error", err)
	}
	return failure
}

func (p *Provider) leave(ctx context.Context, s *parts) {
	ctx, cancel := context.WithTimeout(ctx, leaveTimeout)
	defer cancel()
	if err := s.peers.Leave(ctx); err != nil {
		p.config.Logger.Warn("other providers will wait for this one's lease to end", "error", err)
	}
}

func (p *Provider) ready() error {
	if reason := p.unready.Load(); reason != nil {
		return *reason
	}
	return nil
}

// whenLoaded answers 503 until there is something to serve from. The cause may name addresses, and anyone can ask here.
func (p *Provider) whenLoaded(serve func(*parts, *fasthttp.RequestCtx)) fasthttp.RequestHandler {
	return func(c *fasthttp.RequestCtx) {
		if s := p.serving.Load(); s != nil {
			serve(s, c)
			return
		}
		c.Error("the provider is not ready: it has not read the cluster yet; its log and `faas-caravan health` say why\n", fasthttp.StatusServiceUnavailable)
		c.Response.Header.Set("Retry-After", "1")
		c.SetConnectionClose()
	}
}
