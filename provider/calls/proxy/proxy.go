// Package proxy balances, holds, counts and forwards the calls to functions.
//
// A Pool decides which replica gets a call and when. A call then runs on its
// caller's goroutine, over a kept-alive connection to that replica; only a
// streamed request body and a WebSocket take a second goroutine.
package proxy

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// Config holds the limits of all calls. A limit of zero means its default.
type Config struct {
	// Timeout limits a call from when it is sent to a replica until its reply has ended.
	Timeout time.Duration
	// HoldTimeout limits how long a call waits for a replica.
	HoldTimeout time.Duration
	// HoldLimit is how many calls may wait for each function.
	HoldLimit int
	// Network reaches the replicas. By default it is the machine's.
	Network socket.Network
	Logger  hclog.Logger
	// Seed fixes which calls go to a revision on trial. By default that is left to chance.
	Seed uint64
	// Find is asked about a name that has no open pool. After nil the name is
	// looked up again; orchestrators.ErrNotFound is a 404 and any other error a 503.
	Find func(ctx context.Context, id spec.ID) error
	// Identify returns who has sent a call. Without it nobody has a token.
	Identify func(*fasthttp.RequestCtx) token.Caller
}

// Proxy serves /function/. It is also a prometheus.Collector.
type Proxy struct {
	config Config
	// findMemory is charged for the calls that wait for Config.Find.
	findMemory budget.Account

	mu    sync.RWMutex // never held together with a pool's lock
	pools map[spec.ID]*Pool
}

// New returns a proxy that knows no function yet.
func New(config Config) *Proxy {
	config.Timeout = cmp.Or(config.Timeout, 5*time.Minute)
	config.HoldTimeout = cmp.Or(config.HoldTimeout, time.Minute)
	config.HoldLimit = cmp.Or(config.HoldLimit, 1000)
	config.Network = cmp.Or[socket.Network](config.Network, socket.TCP{})
	if config.Logger == nil {
		config.Logger = hclog.NewNullLogger()
	}
	return &Proxy{config: config, pools: map[spec.ID]*Pool{}}
}

// Open makes a function known, with no replica. It closes an earlier pool of that name.
func (p *Proxy) Open(id spec.ID, events Events) *Pool {
	pool := &Pool{proxy: p, id: id, events: events, revisions: map[int]*revisionCalls{}}
	pool.lots = rand.New(rand.NewPCG(cmp.Or(p.config.Seed, rand.Uint64()), 0))
	p.mu.Lock()
	earlier := p.pools[id]
	p.pools[id] = pool
	p.mu.Unlock()
	if earlier != nil {
		earlier.Close()
	}
	return pool
}

// Serve answers one request under /function/. It expects the server of package
// server, which streams request bodies, invents no header and budgets memory.
func (p *Proxy) Serve(ctx *fasthttp.RequestCtx) { newCall(p, ctx).serve() }

func (c *call) serve() {
	defer func() {
		if !c.streaming {
			c.end()
			c.recycle()
		}
	}()
	if err := c.run(); err != nil {
		c.fail(err)
	}
}

func (p *Proxy) lookUp(id spec.ID) *Pool {
	p.mu.RLock()
	defer p.mu.RUnlock()
	return p.pools[id]
}

func (p *Proxy) forget(pool *Pool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pools[pool.id] == pool {
		delete(p.pools, pool.id)
	}
}
