package proxy

import (
	"cmp"
	"container/list"
	"context"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
)

// A ticket is one call's place in a pool: held, or in flight at a replica.
// The call may read it freely except while it is held.
type ticket struct {
	number  uint64 // the order of arrival
	arrived time.Time
	refusal string  // why it last came back from a replica
	pinned  bool    // the caller asks for the newest revision
	patient bool    // it is held behind all others, with no limit
	lot     float64 // below a trial's chance, it goes to the new revision
	// notAdmitted is why a private function would refuse it.
	notAdmitted error

	place *list.Element // set while held
	woken chan struct{} // closed when the hold ends

	replica  *replica // set while in flight
	index    int      // in replica.calls
	endpoint Endpoint
	timeout  time.Duration
	limited  bool      // the function has a MaxInflight
	conn     *conn     // nil until one is dialled; written under the pool's lock
	caller   net.Conn  // set once the reply streams; written under the pool's lock
	replied  time.Time // when the reply began
	aborted  atomic.Bool

	sentAt     time.Time
	trial      *judge.Trial // the one that it was sent in, if any
	assignment judge.Assignment
	drewOldIn  *judge.Trial // the one in which its lot has ruled out the new revision
}

// arrive counts a call and gives it a replica, or holds it, after which it
// must wait. Every call that gets neither errUnknown nor notAdmitted must depart.
func (p *Pool) arrive(t *ticket) (held bool, err error) {
	p.mu.Lock()
	if p.route.Deleted {
		p.mu.Unlock()
		return false, errUnknown
	}
	if p.route.Private && t.notAdmitted != nil {
		p.mu.Unlock()
		return false, t.notAdmitted
	}
	t.arrived = time.Now()
	p.accrue(t.arrived)
	p.calls++
	t.number, t.lot = p.calls, p.lots.Float64()
	if p.tally == nil {
		p.tally = newTally()
	}
	if limit := p.proxy.config.HoldLimit; !t.patient && p.held.Len()-p.patient >= limit {
		defer p.mu.Unlock()
		return false, failf(http.StatusServiceUnavailable, "%d calls are already waiting%s", limit, p.whyHeld(t))
	}
	if p.held.Len() == 0 {
		if r := p.pick(t); r != nil {
			p.grant(t, r)
			p.mu.Unlock()
			return false, nil
		}
	}
	first := p.hold(t)
	p.dispatch()
	held = t.place != nil
	p.mu.Unlock()
	notify(first && held, p.events.Demand)
	return held, nil
}

// wait ends a hold: with a replica, or with the reason why there is none.
func (p *Pool) wait(ctx context.Context, t *ticket) error {
	limit := time.NewTimer(time.Until(p.holdEnd(t)))
	defer limit.Stop()
	select {
	case <-t.woken:
	case <-limit.C:
	case <-ctx.Done():
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case t.place != nil:
		p.accrue(time.Now())
		p.wake(t)
		p.noteCold()
		p.dispatch()
		return cmp.Or(context.Cause(ctx), p.heldTooLong(t))
	case t.replica == nil:
		return errUnknown
	default:
		return context.Cause(ctx)
	}
}

// sendBack takes a call that did not run away from its replica, which is backed off,
// and places it again ahead of later arrivals. The hold's limit on number does
// not apply, since the call was already let in.
func (p *Pool) sendBack(t *ticket, why refusal) (held bool, err error) {
	p.mu.Lock()
	now := time.Now()
	p.accrue(now)
	t.refusal = why.text
	p.backOff(t.replica, why)
	p.noteOutcome(t, 0)
	drained := p.release(t, false)
	first := false
	switch {
	case p.route.Deleted:
		err = errUnknown
	case !now.Before(p.holdEnd(t)):
		err = p.heldTooLong(t)
	default:
		first = p.hold(t)
	}
	p.dispatch()
	held = t.place != nil
	p.mu.Unlock()
	notify(drained, p.events.Drained)
	notify(first && held, p.events.Demand)
	return held, err
}

// depart records a call's end and hands its replica to the next in line.
// neutral says that the call says nothing of the replica, whatever its status.
func (p *Pool) depart(t *ticket, status int, neutral, keepConn bool) {
	p.mu.Lock()
	now := time.Now()
	p.accrue(now)
	p.tally.record(status, now.Sub(t.arrived))
	drained, judged := false, false
	if r := t.replica; r != nil {
		if neutral {
			status = 0
		}
		judged = p.noteOutcome(t, status)
		if !t.replied.IsZero() {
			r.lastBackOff = 0
		}
		drained = p.release(t, keepConn)
		p.dispatch()
	}
	p.mu.Unlock()
	notify(drained, p.events.Drained)
	notify(judged, p.events.Judged)
}

func (p *Pool) hold(t *ticket) (first bool) {
	t.woken = make(chan struct{})
	ahead := p.held.Back()
	for ahead != nil && t.goesBefore(ahead.Value.(*ticket)) {
		ahead = ahead.Prev()
	}
	if ahead == nil {
		t.place = p.held.PushFront(t)
	} else {
		t.place = p.held.InsertAfter(t, ahead)
	}
	if t.patient {
		p.patient++
	}
	p.noteCold()
	return p.held.Len() == 1
}

func (t *ticket) goesBefore(other *ticket) bool {
	if t.patient != other.patient {
		return other.patient
	}
	return t.number < other.number
}

func (p *Pool) wake(t *ticket) {
	if t.patient {
		p.patient--
	}
	p.held.Remove(t.place)
	t.place = nil
	close(t.woken)
}

// dispatch must follow whatever may have freed a replica. Calls go in order,
// except that one which waits for the newest revision holds up no other.
func (p *Pool) dispatch() {
	for place := p.held.Front(); place != nil; {
		t, next := place.Value.(*ticket), place.Next()
		if r := p.pick(t); r != nil {
			p.accrueOpen()
			p.grant(t, r)
			p.wake(t)
		} else if !t.pinned || p.trial == nil {
			return
		}
		place = next
	}
}

func (p *Pool) noteCold() {
	if p.held.Len() == 0 {
		p.cold = time.Time{}
	} else if len(p.routed) == 0 && p.cold.IsZero() {
		p.cold = time.Now()
	}
}

func (p *Pool) holdEnd(t *ticket) time.Time {
	if t.patient {
		return t.arrived.AddDate(100, 0, 0)
	}
	return t.arrived.Add(p.proxy.config.HoldTimeout)
}

func (p *Pool) heldTooLong(t *ticket) error {
	return failf(http.StatusServiceUnavailable, "no replica after %s%s", seconds(p.proxy.config.HoldTimeout), p.whyHeld(t))
}

func (p *Pool) whyHeld(t *ticket) string {
	why := cmp.Or(p.route.Cause, t.refusal)
	if len(p.routed) > 0 {
		why = cmp.Or(t.refusal, p.routed[0].whyNotFree())
	}
	if why == "" {
		return ""
	}
	return ": " + why
}

func notify(happened bool, event func()) {
	if happened && event != nil {
		event()
	}
}
