package proxy

import (
	"container/list"
	"math/rand/v2"
	"net/netip"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/internal/budget"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Events tells a pool's owner when to look at it. They must not block, are
// never called under the pool's lock, and may be nil.
type Events struct {
	// Demand means that a call is held and none was before.
	Demand func()
	// Drained means that the last call of a replica that is out of the route has ended.
	Drained func()
	// Judged means that Ejections has changed, or that this provider has found the new side of the trial worse.
	Judged func()
	// DialFailed means that a replica refused a connection or was too slow to take it.
	DialFailed func(orchestrators.ReplicaID)
}

// Endpoint is a replica that may be called.
type Endpoint struct {
	ID   orchestrators.ReplicaID
	Addr netip.AddrPort
	// Replicas of one Workload are siblings.
	Workload orchestrators.WorkloadID
	Revision int
}

// Route says where a function's calls go.
type Route struct {
	Endpoints []Endpoint
	// MaxInflight is the most calls that one replica gets at a time; 0 is no limit.
	MaxInflight int
	// Timeout is used if it is longer than Config.Timeout.
	Timeout time.Duration
	// Trial is nil unless a rollout is being observed.
	Trial *Trial
	// Cause says why there is no replica, to a caller who waited in vain.
	Cause string
	// Private turns away the calls that have no token for the namespace, before they are counted.
	Private bool
	// Deleted answers held calls with 404 and sends new ones to Config.Find.
	// Calls in flight go on.
	Deleted bool
}

// Load is what a pool's callers ask of it.
type Load struct {
	InFlight, Held int
	// Calls counts arrivals.
	Calls uint64
	// CallTime is the integral over time of InFlight+Held.
	CallTime time.Duration
	// LastActive is now while any call is in flight or held, and zero before the first.
	LastActive time.Time
}

// Pool is one function's replicas and calls. Unused, it has no goroutine or timer.
type Pool struct {
	proxy  *Proxy
	id     spec.ID
	events Events
	// Held calls have an account of their own, so that they cannot keep each other from starting.
	heldMemory, inFlightMemory budget.Account

	// mu guards the fields below, the replicas, and the tickets that are held.
	mu        sync.Mutex
	route     Route // without Endpoints
	closed    bool
	routed    []*replica
	replicas  map[orchestrators.ReplicaID]*replica // routed, or with calls in flight
	turn      int                                  // where the next search of routed starts
	held      list.List                            // of *ticket, by arrival
	patient   int                                  // how many of held are
	inFlight  int
	calls     uint64
	callTime  time.Duration
	accruedAt time.Time // when callTime was last brought up to date by a call
	cold      time.Time // since when calls wait with no replica in the route
	sweeping  bool      // a timer will close idle connections
	tally     *tally    // nil before the first call

	lots          *rand.Rand
	revisions     map[int]*revisionCalls
	baseline      baseline
	trial         *judge.Trial // set with route.Trial
	retryingTrial bool         // a timer will dispatch the held calls
	distrusted    int          // routed replicas that get no call because of their errors
}

// Set replaces the route. Once it returns, no new call goes to a replica that is left out.
func (p *Pool) Set(route Route) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.set(route)
	}
}

// Close makes the name unknown again. Held calls get 404; calls in flight go on.
func (p *Pool) Close() {
	p.proxy.forget(p)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.set(Route{Deleted: true})
}

func (p *Pool) set(route Route) {
	before := p.routed
	for _, r := range before {
		r.routed = false
	}
	p.routed = make([]*replica, 0, len(route.Endpoints))
	for _, endpoint := range route.Endpoints {
		p.include(endpoint)
	}
	for _, r := range before {
		if !r.routed {
			r.closeIdle(len(r.idle))
			p.dropIfDrained(r)
		}
	}
	p.keepRevisions(before)
	p.readmitPastHalf()
	p.setTrial(route.Trial)
	route.Endpoints = nil
	p.route = route

	if route.Deleted {
		for p.held.Len() > 0 {
			p.accrue(time.Now())
			p.wake(p.held.Front().Value.(*ticket))
		}
	} else if len(p.routed) > 0 && !p.cold.IsZero() {
		p.tally.coldStarts.observe(time.Since(p.cold))
		p.cold = time.Time{}
	}
	p.dispatch()
	p.noteCold()
}

func (p *Pool) include(endpoint Endpoint) {
	r := p.replicas[endpoint.ID]
	if r == nil {
		if p.replicas == nil {
			p.replicas = map[orchestrators.ReplicaID]*replica{}
		}
		r = &replica{}
		p.replicas[endpoint.ID] = r
	}
	if r.Endpoint != endpoint {
		r.Endpoint = endpoint
		r.closeIdle(len(r.idle))
	}
	if !r.routed {
		r.routed = true
		p.routed = append(p.routed, r)
	}
}

func (p *Pool) dropIfDrained(r *replica) bool {
	drained := !r.routed && len(r.calls) == 0
	if drained {
		delete(p.replicas, r.ID)
	}
	return drained
}

// Load returns the load as of now.
func (p *Pool) Load() Load {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.accrueOpen()
	return Load{InFlight: p.inFlight, Held: p.held.Len(), Calls: p.calls, CallTime: p.callTime, LastActive: p.accruedAt}
}

// accrueOpen brings the time up to date without counting as activity.
func (p *Pool) accrueOpen() {
	if p.inFlight+p.held.Len() > 0 {
		p.accrue(time.Now())
	}
}

// accrue must come before each change in the number of open calls.
func (p *Pool) accrue(now time.Time) {
	if open := p.inFlight + p.held.Len(); open > 0 {
		p.callTime += time.Duration(open) * now.Sub(p.accruedAt)
	}
	p.accruedAt = now
}

// InFlight counts a replica's calls, also after it has left the route.
func (p *Pool) InFlight(id orchestrators.ReplicaID) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.replicas[id]; r != nil {
		return len(r.calls)
	}
	return 0
}

// LastReply returns when a replica last began a reply. It is zero if it never
// has, and once the replica is out of the route and drained.
func (p *Pool) LastReply(id orchestrators.ReplicaID) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	if r := p.replicas[id]; r != nil {
		return r.lastReply
	}
	return time.Time{}
}

// Abort ends the calls in flight to a lost replica: with 502, or by cutting a reply that has begun.
func (p *Pool) Abort(id orchestrators.ReplicaID) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := p.replicas[id]
	if r == nil {
		return
	}
	r.closeIdle(len(r.idle))
	for _, t := range r.calls {
		t.aborted.Store(true)
		if t.conn != nil {
			_ = t.conn.Close()
		}
		if t.caller != nil {
			_ = t.caller.SetWriteDeadline(longAgo)
		}
	}
}
