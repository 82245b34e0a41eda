package simulation

import (
	"encoding/json"
	"net/http"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// The invariants of trials and ejections. None rests on chance.

const (
	// hearing is the longest that a well connected provider takes to route by a new record.
	hearing = 250 * time.Millisecond
	// mostFailedCalls and verdictTime are what a revision that always fails may cost.
	mostFailedCalls, verdictTime = 20, 2 * time.Second
	// provingErrors, at one call in five, are enough for a verdict.
	provingErrors = 4
)

// releases is what has been seen of a function's trials.
type releases struct {
	admissions map[orchestrators.WorkloadID]*admission
	rolledBack map[int]bool
	// doomed is set while a revision that always fails is on trial beside a healthy one.
	doomed *doomedStage
	// erredAt is when a replica last failed a call.
	erredAt time.Time
}

// admission is when a workload could be given any call, and when one that asks for the newest revision.
type admission struct {
	revision    int
	any, pinned spans
}

type doomedStage struct {
	workload orchestrators.WorkloadID
	stage    int
	began    time.Time
	// failed counts the calls, and proving those among them that came after their provider's first error.
	failed, proving int
	// firstError holds how many calls had been sent by then.
	firstError map[*process]int
}

// canaryPercent returns the share that the record gives its target, if that is in a step.
func canaryPercent(f *record.Function) (percent float64, canary bool) {
	if !f.Live() || !f.OnTrial() || f.Rollout.Trial.Stage >= len(f.TrialSteps()) {
		return 0, false
	}
	return f.TrialSteps()[f.Rollout.Trial.Stage].Percent, true
}

// followRelease takes in a write of the record.
func (w *world) followRelease(f *function, before *record.Function, healthy memory.Healthy) {
	after := f.stored
	if f.admissions == nil {
		f.admissions = map[orchestrators.WorkloadID]*admission{}
	}
	if !after.Live() {
		f.rolledBack, f.doomed = nil, nil
		return
	}
	for _, id := range []orchestrators.WorkloadID{after.Serving, after.Target} {
		if workload := after.Workload(id); workload != nil {
			if f.admissions[id] == nil {
				f.admissions[id] = &admission{}
			}
			percent, canary := canaryPercent(after)
			f.admissions[id].revision = workload.Revision
			f.admissions[id].any.set(id == after.Serving || !canary || percent > 0)
			f.admissions[id].pinned.set(true)
		}
	}
	if before.Live() && before.Serving != "" && before.Target != before.Serving && before.Target != after.Target && before.Target != after.Serving {
		f.targetLeft(before)
	}
	f.followDoomed(healthy)
}

// targetLeft takes in a rollout that failed or was overtaken. Unless its calls
// condemned it or it had only a share of them, it may serve until it is replaced.
func (f *function) targetLeft(before *record.Function) {
	failure, number := f.stored.Rollout.Failure, before.TargetRevision().Number
	if revision := f.stored.Revision(number); revision != nil && revision.Failure != "" {
		if failure = revision.Failure; f.rolledBack == nil {
			f.rolledBack = map[int]bool{}
		}
		f.rolledBack[number] = true
	}
	if _, canary := canaryPercent(before); canary || strings.Contains(failure, " answered ") && strings.Contains(failure, " calls with ") {
		f.admissions[before.Target].any.set(false)
		f.admissions[before.Target].pinned.set(false)
	}
}

func (f *function) followDoomed(healthy memory.Healthy) {
	stored := f.stored
	oldServes := false
	if serving := stored.Workload(stored.Serving); serving != nil && stored.OnTrial() {
		for id, since := range healthy[serving.ID] {
			oldServes = oldServes || !serving.Withdrawn(id) && time.Since(since) >= finding
		}
	}
	switch d := f.doomed; {
	case !oldServes:
		f.doomed = nil
	case d != nil && d.workload == stored.Target:
		if stage := stored.Rollout.Trial.Stage; stage != d.stage {
			f.doomed = &doomedStage{workload: d.workload, stage: stage, began: time.Now(), firstError: map[*process]int{}}
		}
	default:
		f.doomed = nil
		replies := images[stored.TargetRevision().Image.Reference].Replies
		if replies.Errors+replies.BrokenOff == 1 && len(healthy[stored.Target]) == 0 && stored.Rollout.Trial == (record.Trial{On: true}) {
			f.doomed = &doomedStage{workload: stored.Target, began: time.Now(), firstError: map[*process]int{}}
		}
	}
}

// checkAdmitted judges a call by the workload that it went to.
func (w *world) checkAdmitted(c *call, run memory.Call) {
	f := c.function
	admitted := f.admissions[run.Workload]
	c.revision = admitted.revision
	if run.Outcome != memory.Answered {
		if f.erredAt = time.Now(); f.doomed != nil && run.Workload != f.doomed.workload {
			f.doomed = nil
		}
	}
	open := admitted.any
	if c.pinned {
		open = admitted.pinned
	}
	if !open.since(run.Began.Add(-hearing)) && !c.provider.crashed && !c.provider.blindSince(run.Began) {
		w.violate(nothingLeaks, "%s ran on %s of revision %d", c, short(run.Workload), c.revision)
	}
}

// checkDamage counts a call that has ended against a revision that always fails.
func (w *world) checkDamage(c *call) {
	f, d := c.function, c.function.doomed
	holds := func() bool {
		return f.doomed == d && !w.anyBlindSince(d.began) && w.providersChangedAt.Before(d.began) && f.replicaFailedAt.Before(d.began.Add(-noticing))
	}
	if d == nil || c.pinned || len(c.runs) == 0 || c.runs[0].Workload != d.workload || c.runs[0].Began.Before(d.began.Add(hearing)) || !holds() {
		return
	}
	// Stages divide the chance of a false rollback, so each needs a little more.
	margin := len(f.stored.TrialSteps())
	if d.failed++; d.failed > mostFailedCalls+margin*maxProviders {
		w.violate(damageIsBounded, "%s has failed %d calls", short(d.workload), d.failed)
	}
	if sent, erred := d.firstError[c.provider]; !erred {
		d.firstError[c.provider] = len(w.calls)
	} else if c.number > sent {
		if d.proving++; d.proving == provingErrors+margin {
			time.AfterFunc(verdictTime, func() {
				w.locked(func() {
					if holds() {
						w.violate(damageIsBounded, "%s is still on trial %s after the evidence", short(d.workload), verdictTime)
					}
				})
			})
		}
	}
}

// checkOldStays judges a write by what it leaves of the serving workload in a trial.
func (w *world) checkOldStays(f *function, before *record.Function) {
	after := f.stored
	was, is := before.Workload(after.Serving), after.Workload(after.Serving)
	if !after.OnTrial() || was == nil || after.Rollout.Strategy == spec.Recreate || after.Rollout.FellBack {
		return
	}
	kept := func(workload *record.Workload) int {
		if workload.Shrinking() {
			return workload.Drain.To
		}
		return workload.Count
	}
	if kept(is) < min(kept(was), after.Replicas) {
		w.violate(oldReplicasStay, "a write took %s from %d replicas to %d, and %d are wanted", short(is.ID), kept(was), kept(is), after.Replicas)
	}
}

// checkEjections asks each provider about the functions whose calls have failed lately. It runs without the lock.
func (w *world) checkEjections() {
	for _, name := range functionNames {
		erred := false
		w.locked(func() { erred = time.Since(w.function(name).erredAt) < time.Second })
		if !erred {
			continue
		}
		for _, p := range w.servingProviders() {
			available, ejected := w.rotation(p, name)
			for revision := range ejected {
				if ejected[revision] > available[revision] {
					w.fail(halfStay, "%s has ejected %d replicas of revision %d of %s, and left %d", p.name, ejected[revision], revision, name, available[revision])
				}
			}
		}
	}
}

// rotation counts each revision's replicas as one provider sees them.
func (w *world) rotation(p *process, name string) (available, ejected map[int]int) {
	available, ejected = map[int]int{}, map[int]int{}
	for _, replica := range w.detailedStatus(p, name).ReplicaDetails {
		switch {
		case replica.Available:
			available[replica.Revision]++
		case strings.Contains(replica.Reason, "out of rotation"):
			ejected[replica.Revision]++
		}
	}
	return available, ejected
}

// detailedStatus is empty unless the provider answers with one.
func (w *world) detailedStatus(p *process, name string) (status api.FunctionStatus) {
	r := w.send(p, mainPort, request{method: http.MethodGet, path: "/system/function/" + name + "?replicas=1&history=1"})
	_ = json.Unmarshal([]byte(r.body), &status)
	return status
}
