package rollout

import (
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// The simulation's loops are too quick to meet both writes in one step.
func TestAbortHoldsWhenADeployFollowsAtOnce(t *testing.T) {
	now := time.Unix(1e9, 0)
	policy := &spec.Spec{Scaling: spec.Scaling{Min: 1, Max: 1}, Rollout: spec.Rollout{Strategy: spec.Auto, Deadline: time.Minute}}
	f := &record.Function{
		Replicas: 1, Observed: 2, Serving: "old", Target: "new",
		Revisions: []record.Revision{{Number: 1, Spec: policy, Proven: true}, {Number: 2, Spec: policy}, {Number: 3, Spec: policy}},
		Workloads: []record.Workload{{ID: "old", Revision: 1, Count: 1}, {ID: "new", Revision: 2, Count: 1}},
		Rollout:   record.Rollout{Trial: record.Trial{On: true, Since: now}, Aborted: true},
	}
	next := Step(f, World{
		Now: now, Inputs: map[int]record.Inputs{1: {}, 2: {}, 3: {}}, Evidence: judge.Evidence{New: judge.Tally{Calls: 100}},
		Workloads: map[orchestrators.WorkloadID]Observed{
			"old": {Ready: map[orchestrators.ReplicaID]bool{"a": true}}, "new": {Ready: map[orchestrators.ReplicaID]bool{"b": true}},
		},
		MayStop: func(orchestrators.Workload, int) []orchestrators.ReplicaID { return nil },
	}).Function
	if aborted := next.Revision(2); next.Serving != "old" || aborted.Proven || aborted.Failure == "" || next.TargetRevision().Number != 3 {
		t.Errorf("the record is %+v", next)
	}
}
