package proxy

import (
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
)

// newLead is how many more calls a new replica may have than an old one, so
// that a few new replicas are not blamed for the load of many.
const newLead = 2

// Trial divides the calls between a new workload and all others, and compares them.
type Trial struct {
	// New and Stage tell one trial from the next.
	New   orchestrators.WorkloadID
	Stage int
	// Old is the workload to go back to.
	Old orchestrators.WorkloadID
	judge.Rules
}

// setTrial keeps the evidence for as long as the stage stays the same.
func (p *Pool) setTrial(next *Trial) {
	switch last := p.route.Trial; {
	case next == nil:
		p.trial = nil
	case last != nil && last.New == next.New && last.Stage == next.Stage:
		p.trial.Rules = next.Rules
	default:
		p.trial = &judge.Trial{Rules: next.Rules}
		if p.baseline.of == next.Old {
			p.trial.Baseline = p.baseline.Tally()
		}
	}
}

// pickInTrial returns the replica for a call, or nil if the one that it must have is not free.
func (p *Pool) pickInTrial(t *ticket) *replica {
	var best struct{ old, new *replica }
	oldServes := false
	p.turn++
	for i := range p.routed {
		r := p.routed[(p.turn+i)%len(p.routed)]
		side := &best.new
		if r.Workload != p.route.Trial.New {
			side, oldServes = &best.old, true
		}
		if p.free(r) && (*side == nil || len(r.calls) < len((*side).calls)) {
			*side = r
		}
	}

	// A call that waits or is sent back stays on the old side with the chance that put it there, or its error would go unweighed.
	if t.drewOldIn == p.trial && oldServes {
		return best.old
	}
	// The chance must not depend on the call's lot, or the comparison would be unfair.
	chance := p.trial.Chance(p.accruedAt, oldServes)
	switch {
	case t.pinned:
		chance = 1
	case best.new == nil, p.trial.Share == 1 && best.old != nil && len(best.new.calls) >= len(best.old.calls)+newLead:
		chance = 0
	}
	t.assignment = judge.Assignment{New: t.lot < chance, Chance: chance, Alone: !oldServes && chance == 1, Pinned: t.pinned}
	if t.drewOldIn = nil; t.assignment.New {
		return best.new
	}
	if chance > 0 {
		t.drewOldIn = p.trial
	}
	if best.new != nil && !oldServes && !p.retryingTrial {
		// Time alone may let the call through.
		p.retryingTrial = true
		time.AfterFunc(judge.HoldLimit/4, func() {
			p.mu.Lock()
			defer p.mu.Unlock()
			p.retryingTrial = false
			p.accrueOpen()
			p.dispatch()
		})
	}
	return best.old
}

// Evidence returns the trial in the route, which may be nil, and what its calls have shown.
func (p *Pool) Evidence() (*Trial, judge.Evidence) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.trial == nil {
		return nil, judge.Evidence{}
	}
	evidence := p.trial.Evidence(time.Now())
	for _, r := range p.routed {
		for _, t := range r.calls {
			if t.trial == p.trial && t.assignment.New && t.caller == nil {
				evidence.Unanswered++
			}
		}
	}
	return p.route.Trial, evidence
}
