package provider

import (
	"context"
	"net/netip"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/console"
	"github.com/faas-caravan/faas-caravan/provider/serve/console/history"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

// Console is the settings of the web console. A port of zero stays closed.
type Console struct {
	Port int
	// Examine makes the checks of `faas-caravan doctor`, in a bounded time.
	Examine func(context.Context) []orchestrators.Finding
}

// hasConsole requires a login, since the port is one that people publish.
func (c *Config) hasConsole() bool { return c.Console.Port != 0 && c.Credentials != nil }

func (p *Provider) consolePorts() []server.Port {
	if !p.config.hasConsole() {
		if p.config.Console.Port != 0 {
			p.config.Logger.Warn("console_port stays closed, since basic_auth=false leaves the console no login")
		}
		return nil
	}
	return []server.Port{{
		Setting: "console_port", Number: p.config.Console.Port, Management: true, Limited: func(netip.Addr) bool { return true },
		Handler: p.whenLoaded(func(s *parts, c *fasthttp.RequestCtx) { s.console.Serve(c) }),
	}}
}

// addConsole gives the parts a console, and a history that has yet to be run.
func (s *parts) addConsole(config Config, orchestrator string) {
	s.history = history.New(history.Config{
		Calls: s.proxy.Totals, Replicas: s.replicaCounts, Usage: s.usage.All,
		Gather: func(ctx context.Context, path string) ([][]history.Timeline, int) {
			return peers.Gather[[]history.Timeline](ctx, s.peers, path)
		},
	})
	s.console = console.New(console.Config{
		API: s.api, Guard: s.guard, User: config.Credentials.User, Proxy: s.proxy, Peers: s.peers, History: s.history,
		Examine: config.Console.Examine, Orchestrator: orchestrator, Release: config.Release, Logger: config.Logger,
	})
}

// replicaCounts is much cheaper than the statuses of all functions.
func (c *core) replicaCounts(yield func(spec.ID, history.Replicas) bool) {
	for _, f := range c.tracker.Functions() {
		if seen := f.Snapshot(); seen.Record.Live() && !yield(seen.Record.ID, history.Replicas{Desired: seen.Record.Replicas, Available: len(seen.Available)}) {
			return
		}
	}
}
