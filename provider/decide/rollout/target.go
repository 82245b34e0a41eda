package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/judge"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// firstRefreshWait follows a refresh, and doubles with each one in a row, maxDoublings times. A calm hour starts it afresh.
	firstRefreshWait = 30 * time.Second
	maxDoublings     = 5
	calm             = time.Hour
)

// chooseTarget starts a rollout where the target is no longer what is wanted.
func (s *step) chooseTarget() {
	if s.f.Phase() == record.Accepted {
		if _, known := s.Inputs[s.f.Newest().Number]; known {
			s.deploy(s.f.Newest())
		}
		return
	}
	target := s.target()
	revision := s.revisionOf(target)
	seen, exists := s.Workloads[target.ID]
	inputs := s.Inputs[revision.Number]
	inputsChanged := !inputs.Equal(target.Inputs)
	knownBad := s.f.Rollout.Failure != "" && inputs.Equal(s.f.Rollout.FailedInputs)
	serviceMoved := !slices.Equal(inputs.Services, target.Inputs.Services)
	offNetwork := seen.OffNetwork && s.Youngest
	idle := !s.rolling() && (!exists || target.Count == 0)

	switch {
	case idle && (offNetwork || inputsChanged && (!exists || s.f.Replicas == 0 || !knownBad)):
		// Nothing runs, so there is nothing to protect and no call to prove the change with.
		s.f.Target = s.addWorkload(revision)
		s.f.Serving = s.f.Target
		s.f.Rollout.Failure, s.f.Rollout.FailedInputs = "", record.Inputs{}
	case serviceMoved && knownBad && !s.rolling():
		// The old address is no place to stay, and the service may only have been slow to start.
		s.refresh("a service moved")
	case serviceMoved && !s.rolling() && inputs.SameCredentials(target.Inputs):
		// A trial would go on sending calls to replicas that have the old address.
		s.begin(s.addWorkload(revision), revision.Spec.Rollout.Strategy, "a service moved")
	case serviceMoved && s.rolling() && inputs.SameCredentials(target.Inputs):
		s.restart(revision, "a service moved")
	case inputsChanged && (s.rolling() || !knownBad):
		s.begin(s.addWorkload(revision), revision.Spec.Rollout.Strategy, "a secret or registry login changed")
		s.beginTrial()
	case offNetwork && s.rolling():
		s.restart(revision, "the network changed")
	case offNetwork:
		s.refresh("the network changed")
	case seen.Sick && s.f.Serving == "":
		s.f.Target, s.f.Rollout.Trial = s.addWorkload(revision), record.Trial{On: s.f.Rollout.Trial.On}
	case seen.Sick && !s.rolling():
		s.refresh("a replica stays unhealthy")
	}
}

func (s *step) deploy(revision *record.Revision) {
	s.keepGoodTarget()
	s.f.Observed = revision.Number
	cause := fmt.Sprintf("revision %d was deployed", revision.Number)
	serving := s.serving()
	if serving == nil || !revision.SameCode(s.revisionOf(serving)) || !serving.Inputs.Equal(s.Inputs[revision.Number]) {
		s.begin(s.addWorkload(revision), revision.Spec.Rollout.Strategy, cause)
		s.beginTrial()
		return
	}
	// The serving workload already is this revision, so its replicas stay. What
	// was on its way in leaves by the strategy that it came with.
	serving.Revision, revision.Proven = revision.Number, true
	s.begin(serving.ID, s.f.Rollout.Strategy, cause)
	s.plan.Completed = true
}

// restart begins the rollout that is under way again, with a new workload.
func (s *step) restart(revision *record.Revision, cause string) {
	onTrial := s.f.OnTrial()
	s.begin(s.addWorkload(revision), s.f.Rollout.Strategy, cause)
	s.f.Rollout.Trial.On = onTrial
}

// refresh rolls to a fresh workload of the serving revision, unless it has
// just tried that. It is the only way to stop a replica that the platform would not choose.
func (s *step) refresh(cause string) {
	last := s.f.Rollout
	waited := s.Now.Sub(last.ProgressAt)
	if (last.Failure != "" || last.Refreshes > 0) && waited < firstRefreshWait<<min(max(last.Refreshes-1, 0), maxDoublings) {
		return
	}
	s.begin(s.addWorkload(s.revisionOf(s.target())), spec.Auto, cause)
	if s.f.Rollout.Refreshes = 1; waited < calm {
		s.f.Rollout.Refreshes += last.Refreshes
	}
}

func (s *step) begin(target orchestrators.WorkloadID, strategy spec.Strategy, cause string) {
	s.retarget(target)
	s.f.Rollout = record.Rollout{Strategy: strategy, ProgressAt: s.Now}
	for _, w := range s.others() {
		if !w.Obsolete() {
			s.f.Rollout.Baseline += s.countIn(w, orchestrators.Running)
		}
	}
	s.plan.Started = cause
}

// retarget also drops the evidence and the caps, which belonged to the previous target.
func (s *step) retarget(target orchestrators.WorkloadID) {
	if _, canary := s.canaryStep(); canary {
		// It had only a share of the calls, and must not make up for old replicas that are lacking.
		s.barred = s.f.Target
	}
	s.Evidence = judge.Evidence{}
	s.f.Target = target
	for i := range s.f.Workloads {
		s.f.Workloads[i].Cap = nil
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
		Inputs:    s.Inputs[revision.Number],
		Writes:    revision.Writes(),
		CallLimit: cmp.Or(revision.Watchdog().WriteTimeout, s.CallLimit),
	})
	return id
}
