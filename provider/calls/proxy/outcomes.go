package proxy

import (
	"cmp"
	"maps"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
)

// revisionLife keeps the counts of a revision that has left the route until they have been scraped.
const revisionLife = 5 * time.Minute

// revisionCalls is what one revision has served and failed.
type revisionCalls struct {
	total    judge.Tally
	recent   judge.Recent
	routedAt time.Time
}

// baseline is the last calls of the latest workload to have had any, other than on trial.
type baseline struct {
	of orchestrators.WorkloadID
	judge.History
}

// noteOutcome takes in a call that a replica had. status is 0 if the call says
// nothing of the replica. It reports whether the pool's owner should be told.
func (p *Pool) noteOutcome(t *ticket, status int) (judged bool) {
	now := p.accruedAt
	took := cmp.Or(t.replied, now).Sub(t.sentAt)
	if t.trial != nil {
		judged = t.trial.End(now, t.assignment, status, took)
	}
	outcome := judge.OutcomeOf(status)
	if status == 0 || outcome == judge.Neutral {
		return judged
	}
	failed := outcome == judge.Failed
	calls := t.replica.revision
	calls.total.Add(failed)
	calls.recent.Add(now, failed, took)
	if t.trial == nil || !t.assignment.New {
		if p.baseline.of != t.endpoint.Workload {
			p.baseline = baseline{of: t.endpoint.Workload}
		}
		p.baseline.Add(failed)
	}
	return p.judgeReplicas(t, failed) || judged
}

// keepRevisions gives each replica in the route its revision's counts, and drops those that are long gone.
func (p *Pool) keepRevisions(before []*replica) {
	now := time.Now()
	for _, r := range before {
		r.revision.routedAt = now
	}
	for _, r := range p.routed {
		if p.revisions[r.Revision] == nil {
			p.revisions[r.Revision] = new(revisionCalls)
		}
		r.revision = p.revisions[r.Revision]
		r.revision.routedAt = now
	}
	maps.DeleteFunc(p.revisions, func(_ int, calls *revisionCalls) bool { return now.Sub(calls.routedAt) > revisionLife })
}

// RecentCalls returns those of each revision that has had any.
func (p *Pool) RecentCalls() map[int]judge.Calls {
	p.mu.Lock()
	defer p.mu.Unlock()
	var recent map[int]judge.Calls
	for number, revision := range p.revisions {
		if calls := revision.recent.Calls(time.Now()); calls.Calls > 0 {
			if recent == nil {
				recent = map[int]judge.Calls{}
			}
			recent[number] = calls
		}
	}
	return recent
}

// ForgetOutcomes is for a function that takes the name of a deleted one, whose revisions had the same numbers.
func (p *Pool) ForgetOutcomes() {
	p.mu.Lock()
	defer p.mu.Unlock()
	clear(p.revisions)
}
