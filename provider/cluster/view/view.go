// Package view derives what is available from what is known of a function: its
// record, its workloads and the probes' verdicts. It starts nothing and asks nothing.
// One set of available replicas feeds both routing and status.
package view

import (
	"cmp"
	"fmt"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/probe"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// Facts is what is known of one function.
type Facts struct {
	Now time.Time
	// Record is the last that could be opened, or nil. RecordErr says why a later one could not.
	Record    *record.Function
	RecordErr error
	Workloads []orchestrators.Workload
	// Verdicts has an entry for each replica that is being probed.
	Verdicts map[orchestrators.ReplicaID]probe.Verdict
	// Ejections are the replicas that fail calls which their siblings serve.
	Ejections map[orchestrators.ReplicaID]judge.Ejection
	// RestartsUnhealthy is the platform's.
	RestartsUnhealthy bool
	// Blocker keeps the function's loop from going on.
	Blocker rollout.Reason
}

// View is what follows from the facts. Nothing in it may be changed.
type View struct {
	Facts
	Observed map[orchestrators.WorkloadID]rollout.Observed
	// Available are the replicas that take calls.
	Available []Replica
	// Ejected would be available but for their calls. The pool tries them again.
	Ejected []Replica
	// Cause says why there are fewer of them than there should be.
	Cause rollout.Reason
}

// Replica is one that is available.
type Replica struct {
	orchestrators.Replica
	Workload orchestrators.WorkloadID
	Revision *record.Revision
}

// Of returns the view that follows from the facts.
func Of(facts Facts) *View {
	v := &View{Facts: facts, Observed: make(map[orchestrators.WorkloadID]rollout.Observed, len(facts.Workloads))}
	for _, seen := range facts.Workloads {
		observed := rollout.Observed{Workload: seen}
		if wanted := v.Wanted(seen.ID); wanted != nil && !wanted.Obsolete() {
			v.addVerdicts(&observed, wanted)
		}
		v.Observed[seen.ID] = observed
	}
	if v.Record.Live() {
		v.Cause = cmp.Or(facts.Blocker, v.cause())
	}
	return v
}

// Wanted returns the record's entry for a workload, or nil.
func (f *Facts) Wanted(id orchestrators.WorkloadID) *record.Workload {
	if f.Record == nil {
		return nil
	}
	return f.Record.Workload(id)
}

// Probed reports whether every running replica has been probed.
func (f *Facts) Probed() bool {
	for _, verdict := range f.Verdicts {
		if !verdict.Probed {
			return false
		}
	}
	return true
}

func (v *View) addVerdicts(observed *rollout.Observed, wanted *record.Workload) {
	revision := v.Record.Revision(wanted.Revision)
	observed.Ready = map[orchestrators.ReplicaID]bool{}
	for _, replica := range observed.Replicas {
		verdict, probed := v.Verdicts[replica.ID]
		ejection, ejected := v.Ejections[replica.ID]
		if verdict.Ready && !ejected {
			observed.Ready[replica.ID] = true
		}
		switch {
		case !probed || wanted.Withdrawn(replica.ID):
		case verdict.Ready && ejected:
			v.Ejected = append(v.Ejected, Replica{replica, wanted.ID, revision})
			observed.Unready, observed.Sick = cmp.Or(observed.Unready, describeEjection(ejection)), observed.Sick || ejection.Replace
		case verdict.Ready:
			v.Available = append(v.Available, Replica{replica, wanted.ID, revision})
		default:
			observed.Unready = cmp.Or(observed.Unready, verdict.Reason)
			observed.Sick = observed.Sick || verdict.Sick && !v.platformRestarts(replica, revision)
		}
	}
}

func describeEjection(e judge.Ejection) string {
	return "a replica is out of rotation: " + DescribeCalls(e)
}

// DescribeCalls says why a replica was ejected.
func DescribeCalls(e judge.Ejection) string {
	return fmt.Sprintf("it failed %d of %d calls while the others served theirs", e.Calls.Errors, e.Calls.Calls)
}

// platformRestarts reports whether an unhealthy replica can be left to the
// platform. One that restarts them still does nothing within the start grace.
func (v *View) platformRestarts(replica orchestrators.Replica, revision *record.Revision) bool {
	return v.RestartsUnhealthy && v.Now.Sub(cmp.Or(replica.StartedAt, replica.CreatedAt)) >= revision.StartGrace()
}

// cause says why the target has fewer available replicas than it should.
func (v *View) cause() rollout.Reason {
	target := v.Record.Workload(v.Record.Target)
	if target == nil {
		return rollout.Plain(rollout.DescribeState(orchestrators.Starting))
	}
	revision := v.Record.Revision(target.Revision)
	seen := v.Observed[target.ID]
	reason := rollout.Explain(seen, revision)
	if revision.Failure != "" && seen.LastFailure == nil && seen.Unready == "" {
		reason.Detail = revision.Failure
		if seen.Unplaced == nil {
			reason.Kind = "its deploy failed"
		}
	}
	return reason
}
