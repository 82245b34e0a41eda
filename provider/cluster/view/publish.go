package view

import (
	"cmp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// publish derives the route, the status and the loop's input, under the function's lock.
func (f *Function) publish() {
	defer f.Changed.Raise()
	f.watchReplicas()
	f.observed = make(map[orchestrators.WorkloadID]rollout.Observed, len(f.workloads))
	route := proxy.Route{Deleted: !f.record.Live()}
	updated := 0
	for _, seen := range f.workloads {
		observed := rollout.Observed{Workload: seen}
		if wanted := f.wanted(seen.ID); wanted != nil && !wanted.Dismissed() {
			before := len(route.Endpoints)
			f.observe(&observed, wanted, &route)
			if wanted.Revision == f.record.Newest().Number {
				updated += len(route.Endpoints) - before
			}
		}
		f.observed[seen.ID] = observed
	}

	f.status = report.Function{}
	if f.record.Live() {
		route.Cause = cmp.Or(f.obstacle, f.cause())
		f.status = f.summarise(len(route.Endpoints), updated, route.Cause)
	}
	if f.pool != nil {
		f.pool.Set(route)
	}
}

// observe adds the probes' verdicts to a workload, and its available replicas to the route.
func (f *Function) observe(observed *rollout.Observed, wanted *record.Workload, route *proxy.Route) {
	revision := f.record.Revision(wanted.Revision)
	observed.Ready = map[orchestrators.ReplicaID]bool{}
	before := len(route.Endpoints)
	for _, replica := range observed.Replicas {
		w := f.watched[replica.ID]
		if w == nil {
			continue
		}
		if w.verdict.Ready {
			observed.Ready[replica.ID] = true
		}
		switch {
		case wanted.Withdrawn(replica.ID):
		case w.verdict.Ready:
			route.Endpoints = append(route.Endpoints, proxy.Endpoint{ID: replica.ID, Addr: replica.Addr})
		default:
			observed.Unready = cmp.Or(observed.Unready, w.verdict.Reason)
			observed.Sick = observed.Sick || f.sick(replica, revision)
		}
	}
	if len(route.Endpoints) == before {
		return
	}
	// While two revisions serve, calls get the longer time and the tighter bound.
	watchdog := revision.Watchdog()
	route.Timeout = max(route.Timeout, watchdog.WriteTimeout)
	if watchdog.MaxInflight > 0 {
		share := max(1, watchdog.MaxInflight/f.sharers)
		route.MaxInflight = min(share, cmp.Or(route.MaxInflight, share))
	}
}

// cause says why the target has fewer available replicas than it should.
func (f *Function) cause() string {
	target := f.record.Workload(f.record.Target)
	if target == nil {
		return rollout.DescribeState(orchestrators.Starting)
	}
	revision := f.record.Revision(target.Revision)
	seen := f.observed[target.ID]
	if revision.Failure != "" && seen.LastFailure == nil && seen.Unready == "" {
		return revision.Failure
	}
	return rollout.Explain(seen, revision)
}

func (f *Function) summarise(available, updated int, cause string) report.Function {
	rec, newest := f.record, f.record.Newest()
	status := report.Function{
		ID: rec.ID, CreatedAt: rec.CreatedAt, Spec: newest.Spec, Replicas: rec.Replicas, AvailableReplicas: available,
		Progress: report.Progress{
			UpdatedReplicas: updated, UnavailableReplicas: max(0, rec.Replicas-available),
			Revision: newest.Number, ObservedRevision: rec.Observed, ImageNote: newest.Image.Note,
			Rollout: report.Rollout{State: report.Progressing, Strategy: string(spec.Rolling), ServingRevision: rec.ServingRevision()},
		},
	}
	if newest.Image.Pinned {
		status.PinnedImage = newest.Image.Reference
	}
	if status.UnavailableReplicas > 0 || f.obstacle != "" {
		status.Reason = cause
	}
	if f.entry.Err != nil {
		status.Reason = f.entry.Err.Error()
	}

	acted := rec.Observed >= newest.Number
	switch {
	case acted && rec.Rollout.FellBack:
		status.Rollout.Strategy = "fallback"
	case newest.Spec.Rollout.Strategy == spec.Recreate:
		status.Rollout.Strategy = string(spec.Recreate)
	}
	switch failure := cmp.Or(newest.Failure, rec.Rollout.Failure); {
	case !acted:
	case failure != "":
		status.Rollout.State, status.Rollout.Reason = report.Failed, failure
	case rec.Target == rec.Serving:
		status.Rollout.State = report.Complete
	case rec.Workload(rec.Target).Count == 0:
		status.Rollout.Reason = "waiting for the old replicas to stop"
	default:
		status.Rollout.Reason = cause
	}
	return status
}

// Status returns the function's status and the record that it follows from, which is nil unless the function is live.
func (f *Function) Status() (report.Function, *record.Function) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.record.Live() {
		return report.Function{}, nil
	}
	status, load := f.status, f.pool.Load()
	status.Invocations, status.InFlight, status.Held = load.Calls-f.earlierCalls, load.InFlight, load.Held
	return status, f.record
}

// Replicas describes each replica of a live function.
func (f *Function) Replicas() []report.Replica {
	f.mu.Lock()
	defer f.mu.Unlock()
	var replicas []report.Replica
	for _, seen := range f.workloads {
		wanted := f.wanted(seen.ID)
		if wanted == nil || wanted.Revision == 0 {
			continue
		}
		for _, replica := range seen.Replicas {
			reason := f.whyUnavailable(replica, wanted)
			replicas = append(replicas, report.Replica{
				ID: string(replica.ID), Revision: wanted.Revision, Node: replica.NodeName, CreatedAt: replica.CreatedAt,
				Available: reason == "", Reason: reason, InFlight: f.pool.InFlight(replica.ID),
			})
		}
	}
	return replicas
}

func (f *Function) whyUnavailable(replica orchestrators.Replica, wanted *record.Workload) string {
	w, seen := f.watched[replica.ID], f.observed[wanted.ID]
	switch {
	case replica.State == orchestrators.Stopping:
	case wanted.Withdrawn(replica.ID):
		return "draining"
	case w != nil && w.verdict.Ready:
		return ""
	case w != nil && w.verdict.Reason != "":
		return w.verdict.Reason
	case seen.Unplaced != nil || seen.LastFailure != nil:
		seen.Unready, seen.Ready = "", nil
		return rollout.Explain(seen, f.record.Revision(wanted.Revision))
	}
	return rollout.DescribeState(replica.State)
}
