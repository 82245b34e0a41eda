package proxy

import (
	"net"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
)

// maxIdleTime is under the shortest idle timeout that a watchdog is given
// (its read_timeout, in practice whole seconds), so it never closes first.
const maxIdleTime = 900 * time.Millisecond

// A refusal is a reason why a replica did not run a call. The replica then
// gets no call for a while, twice as long each time, until it answers again.
type refusal struct {
	text              string
	shortest, longest time.Duration
}

var (
	unreachable = refusal{"a replica does not accept connections", 20 * time.Millisecond, 2 * dialTimeout}
	full        = refusal{"every replica is at its max_inflight", time.Millisecond, 100 * time.Millisecond}
	hungUp      = refusal{"a replica closes its connections", time.Millisecond, 100 * time.Millisecond}
)

// replica is guarded by its pool's lock.
type replica struct {
	Endpoint
	routed      bool
	calls       []*ticket
	idle        []*conn // the longest unused first
	lastReply   time.Time
	backingOff  *refusal
	lastBackOff time.Duration
	health      judge.Health
	revision    *revisionCalls
}

func (r *replica) whyNotFree() string {
	if r.backingOff != nil {
		return r.backingOff.text
	}
	return full.text
}

func (r *replica) noteReply(t *ticket) {
	if t.replied.After(r.lastReply) {
		r.lastReply = t.replied
	}
}

func (r *replica) closeIdle(count int) {
	for _, conn := range r.idle[:count] {
		_ = conn.Close()
	}
	r.idle = slices.Delete(r.idle, 0, count)
}

func (r *replica) closeExpired(now time.Time) {
	count := 0
	for count < len(r.idle) && now.Sub(r.idle[count].idleSince) >= maxIdleTime {
		count++
	}
	r.closeIdle(count)
}

// pick returns the free replica with the fewest calls, or nil. Equals take turns.
func (p *Pool) pick(t *ticket) *replica {
	if p.trial != nil {
		return p.pickInTrial(t)
	}
	var best *replica
	start := p.turn
	for i := range p.routed {
		at := (start + i) % len(p.routed)
		r := p.routed[at]
		if !p.free(r) {
			continue
		}
		if best == nil || len(r.calls) < len(best.calls) {
			best, p.turn = r, at+1
		}
		if len(best.calls) == 0 {
			break
		}
	}
	return best
}

func (p *Pool) free(r *replica) bool {
	return r.backingOff == nil && r.health.Standing == judge.Trusted && (p.route.MaxInflight == 0 || len(r.calls) < p.route.MaxInflight)
}

func (p *Pool) grant(t *ticket, r *replica) {
	if t.sentAt, t.trial = p.accruedAt, p.trial; t.trial != nil {
		t.trial.Begin(t.sentAt, t.assignment)
	}
	t.replica, t.index, t.endpoint = r, len(r.calls), r.Endpoint
	t.timeout = max(p.proxy.config.Timeout, p.route.Timeout)
	t.limited = p.route.MaxInflight > 0
	t.replied = time.Time{}
	t.aborted.Store(false)
	r.calls = append(r.calls, t)
	p.inFlight++

	// The newest connection goes first. A watchdog frees its slot only after
	// replying, but always before it reads the next call on the same connection.
	r.closeExpired(p.accruedAt)
	if last := len(r.idle) - 1; last >= 0 {
		t.conn, r.idle[last] = r.idle[last], nil
		r.idle = r.idle[:last]
	}
}

func (p *Pool) release(t *ticket, keepConn bool) (drained bool) {
	r := t.replica
	last := len(r.calls) - 1
	r.calls[t.index] = r.calls[last]
	r.calls[t.index].index = t.index
	r.calls[last] = nil
	r.calls = r.calls[:last]
	p.inFlight--
	r.noteReply(t)

	if t.conn != nil {
		if keepConn && r.routed && r.Endpoint == t.endpoint && !t.aborted.Load() {
			t.conn.idleSince = p.accruedAt
			r.idle = append(r.idle, t.conn)
			p.sweepLater()
		} else {
			_ = t.conn.Close()
		}
	}
	t.replica, t.conn, t.caller = nil, nil, nil
	return p.dropIfDrained(r)
}

func (p *Pool) backOff(r *replica, why refusal) {
	if r.backingOff != nil {
		return
	}
	r.backingOff = &why
	r.lastBackOff = min(max(2*r.lastBackOff, why.shortest), why.longest)
	time.AfterFunc(r.lastBackOff, func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		r.backingOff = nil
		p.dispatch()
	})
}

func (p *Pool) sweepLater() {
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(maxIdleTime, p.sweep)
	}
}

func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sweeping = false
	now := time.Now()
	for _, r := range p.routed {
		r.closeExpired(now)
		if len(r.idle) > 0 {
			p.sweepLater()
		}
	}
}

// attach puts a new connection within reach of Abort, unless that came first.
func (p *Pool) attach(t *ticket, conn *conn) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.conn = conn
	return !t.aborted.Load()
}

// beginStream lets Abort also end a call that is stuck writing to its caller.
func (p *Pool) beginStream(t *ticket, caller net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	t.caller = caller
	t.replica.noteReply(t)
}
