package view

import (
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Status describes a live function, but for its calls.
func (v *View) Status() report.Function {
	f, newest := v.Record, v.Record.Newest()
	status := report.Function{
		ID: f.ID, CreatedAt: f.CreatedAt, Spec: newest.Spec, Replicas: f.Replicas, AvailableReplicas: len(v.Available),
		Progress: report.Progress{
			UnavailableReplicas: max(0, f.Replicas-len(v.Available)),
			Revision:            newest.Number, ObservedRevision: f.Observed, ImageNote: newest.Image.Note, Rollout: v.rollout(),
		},
	}
	for _, replica := range v.Available {
		if replica.Revision == newest {
			status.UpdatedReplicas++
		}
	}
	if newest.Image.Pinned {
		status.PinnedImage = newest.Image.Reference
	}
	switch {
	case v.RecordErr != nil:
		status.Reason = v.RecordErr.Error()
	case status.UnavailableReplicas > 0 || v.Obstacle.Detail != "":
		status.Reason = v.Cause.Detail
	}
	return status
}

func (v *View) rollout() report.Rollout {
	f, phase := v.Record, v.Record.Phase()
	r := report.Rollout{State: report.Progressing, Strategy: string(spec.Rolling), ServingRevision: f.ServingRevision()}
	switch {
	case phase != record.Accepted && f.Rollout.FellBack:
		r.Strategy = "fallback"
	case f.Newest().Spec.Rollout.Strategy == spec.Recreate:
		r.Strategy = string(spec.Recreate)
	}
	switch phase {
	case record.Failed:
		r.State, r.Reason = report.Failed, f.Failure()
	case record.Complete:
		r.State = report.Complete
	case record.Replacing:
		if r.Reason = v.Cause.Detail; f.Workload(f.Target).Count == 0 {
			r.Reason = "waiting for the old replicas to stop"
		}
	}
	return r
}

// Replicas describes each replica of a live function, but for its calls.
func (v *View) Replicas() []report.Replica {
	var replicas []report.Replica
	for _, seen := range v.Workloads {
		wanted := v.Wanted(seen.ID)
		if wanted == nil || wanted.Orphaned() {
			continue
		}
		for _, replica := range seen.Replicas {
			reason := v.whyUnavailable(replica, wanted)
			replicas = append(replicas, report.Replica{
				ID: string(replica.ID), Revision: wanted.Revision, Node: replica.NodeName, CreatedAt: replica.CreatedAt,
				Available: reason == "", Reason: reason,
			})
		}
	}
	return replicas
}

func (v *View) whyUnavailable(replica orchestrators.Replica, wanted *record.Workload) string {
	verdict, seen := v.Verdicts[replica.ID], v.Observed[wanted.ID]
	switch {
	case replica.State == orchestrators.Stopping:
	case wanted.Withdrawn(replica.ID):
		return "draining"
	case verdict.Ready:
		return ""
	case verdict.Reason != "":
		return verdict.Reason
	case seen.Unplaced != nil || seen.LastFailure != nil:
		seen.Unready, seen.Ready = "", nil
		return rollout.Explain(seen, v.Record.Revision(wanted.Revision)).Detail
	}
	return rollout.DescribeState(replica.State)
}
