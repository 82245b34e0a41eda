package rollout

import (
	"cmp"
	"fmt"
	"strconv"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// chooseTarget starts a rollout where the target is no longer what is wanted.
func (s *step) chooseTarget() {
	if newest := s.f.Newest(); s.f.Observed < newest.Number {
		s.f.Observed = newest.Number
		s.deploy(newest)
		return
	}
	target := s.target()
	revision := s.f.Revision(target.Revision)
	inputs := s.Inputs(revision)
	seen, exists := s.Workloads[target.ID]
	stale := !inputs.Equal(target.Inputs)
	knownBad := s.f.Rollout.Failure != "" && inputs.Equal(s.f.Rollout.FailedInputs)

	switch {
	case stale && !s.rolling() && (!exists || target.Count == 0 && (s.f.Replicas == 0 || !knownBad)):
		// Nothing runs, so there is nothing to protect and no call to prove the change with.
		s.f.Target = s.addWorkload(revision)
		s.f.Serving = s.f.Target
		s.f.Rollout.Failure, s.f.Rollout.FailedInputs = "", record.Inputs{}
	case stale && (s.rolling() || !knownBad):
		s.begin(s.addWorkload(revision), revision.Spec.Rollout.Strategy, "a secret or registry login changed")
	case seen.Sick && s.f.Serving == "":
		s.f.Target = s.addWorkload(revision)
	case seen.Sick && target.Revision == s.f.ServingRevision() && (!s.rolling() || s.available(target) == 0):
		s.refresh("a replica stays unhealthy")
	}
}

func (s *step) deploy(revision *record.Revision) {
	cause := fmt.Sprintf("revision %d was deployed", revision.Number)
	serving := s.f.Workload(s.f.Serving)
	if serving == nil || !revision.SameCode(s.f.Revision(serving.Revision)) || !serving.Inputs.Equal(s.Inputs(revision)) {
		s.begin(s.addWorkload(revision), revision.Spec.Rollout.Strategy, cause)
		return
	}
	// The serving workload already is this revision, so its replicas stay. What
	// was on its way in leaves by the strategy that it came with.
	serving.Revision, revision.Proven = revision.Number, true
	s.begin(serving.ID, s.f.Rollout.Strategy, cause)
	s.plan.Completed = true
}

// refresh rolls to a fresh workload of the target's revision. It is the only
// way to stop a replica that the platform would not choose.
func (s *step) refresh(cause string) {
	s.begin(s.addWorkload(s.f.Revision(s.target().Revision)), spec.Auto, cause)
}

func (s *step) begin(target orchestrators.WorkloadID, strategy spec.Strategy, cause string) {
	s.retarget(target)
	s.f.Rollout = record.Rollout{Strategy: strategy, ProgressAt: s.Now}
	for _, w := range s.others() {
		if !w.Dismissed() {
			s.f.Rollout.Baseline += s.countIn(w, orchestrators.Running)
		}
	}
	s.plan.Started = cause
}

// retarget also lifts the caps, which made room for the previous target.
func (s *step) retarget(target orchestrators.WorkloadID) {
	s.f.Target = target
	for i := range s.f.Workloads {
		s.f.Workloads[i].Capped, s.f.Workloads[i].Cap = false, 0
	}
}

// addWorkload moves s.f.Workloads, so pointers into it must be taken again.
func (s *step) addWorkload(revision *record.Revision) orchestrators.WorkloadID {
	s.f.WorkloadsMade++
	suffix := record.Digest(6, s.f.UID, strconv.Itoa(s.f.WorkloadsMade))
	id := orchestrators.WorkloadID(record.Handle(s.f.ID) + "-" + suffix)
	s.f.Workloads = append(s.f.Workloads, record.Workload{
		ID:        id,
		Revision:  revision.Number,
		Inputs:    s.Inputs(revision),
		CallLimit: cmp.Or(revision.Watchdog().WriteTimeout, s.CallLimit),
	})
	return id
}
