package proxy

import (
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
)

// judgeReplicas takes in a call that a replica served or failed. It reports whether Ejections has changed.
func (p *Pool) judgeReplicas(t *ticket, failed bool) (changed bool) {
	r := t.replica
	if !failed && !r.health.Watchful() && p.distrusted == 0 {
		r.health.End(false, judge.Tally{})
		return false
	}

	var siblings judge.Tally
	for _, sibling := range p.routed {
		if sibling == r || sibling.Workload != r.Workload {
			continue
		}
		switch health := &sibling.health; {
		case health.Standing == judge.Trusted:
			siblings = siblings.Plus(health.History.Tally())
		case health.Standing == judge.Suspect && !t.sentAt.Before(health.SuspectAt):
			if backOff := health.SiblingEnded(failed); backOff > 0 {
				p.retryLater(sibling, backOff)
			}
			changed = changed || health.Standing != judge.Suspect
		}
	}
	if r.health.End(failed, siblings) && r.routed {
		r.health.Suspect(p.accruedAt)
		if !p.keepHalf(r) {
			_, ejected := r.health.Ejection()
			changed = changed || ejected
		}
	}
	p.countDistrusted()
	return changed
}

// keepHalf trusts r again, and says so, if more than half of its workload's replicas would be out of rotation.
func (p *Pool) keepHalf(r *replica) bool {
	all, out := 0, 0
	for _, sibling := range p.routed {
		if sibling.Workload == r.Workload {
			if all++; sibling.health.Standing != judge.Trusted {
				out++
			}
		}
	}
	if 2*out > all {
		r.health.Trust()
	}
	return 2*out > all
}

func (p *Pool) countDistrusted() {
	p.distrusted = 0
	for _, r := range p.routed {
		if r.health.Standing != judge.Trusted {
			p.distrusted++
		}
	}
}

// readmitPastHalf follows a change of the route, which may have taken an ejected replica's siblings away.
func (p *Pool) readmitPastHalf() {
	for _, r := range p.routed {
		if r.health.Standing != judge.Trusted {
			p.keepHalf(r)
		}
	}
	p.countDistrusted()
}

func (p *Pool) retryLater(r *replica, backOff time.Duration) {
	suspectAt := r.health.SuspectAt
	time.AfterFunc(backOff, func() {
		p.mu.Lock()
		due := r.health.Standing == judge.Ejected && r.health.SuspectAt.Equal(suspectAt)
		if due {
			r.health.Retry()
			p.countDistrusted()
			p.dispatch()
		}
		p.mu.Unlock()
		notify(due, p.events.Judged)
	})
}

// Ejections returns the replicas in the route that get no call, because they fail those that their siblings serve.
func (p *Pool) Ejections() map[orchestrators.ReplicaID]judge.Ejection {
	p.mu.Lock()
	defer p.mu.Unlock()
	var ejections map[orchestrators.ReplicaID]judge.Ejection
	for _, r := range p.routed {
		if ejection, ejected := r.health.Ejection(); ejected {
			if ejections == nil {
				ejections = map[orchestrators.ReplicaID]judge.Ejection{}
			}
			ejections[r.ID] = ejection
		}
	}
	return ejections
}
