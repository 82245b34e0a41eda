package swarm

import (
	"testing"

	"github.com/docker/docker/api/types/swarm"
)

func TestARemovalWaitsOnlyForTasksThatSwarmIsDeleting(t *testing.T) {
	for _, c := range []struct {
		count          uint64
		desired, state swarm.TaskState
		want           bool
	}{
		{0, swarm.TaskStateRemove, swarm.TaskStatePending, true},
		{0, swarm.TaskStateRemove, swarm.TaskStateShutdown, true},
		{0, swarm.TaskStateRunning, swarm.TaskStatePending, true},
		{0, swarm.TaskStateRemove, swarm.TaskStateRunning, false},
		{0, swarm.TaskStateShutdown, swarm.TaskStateFailed, false},
		{1, swarm.TaskStateRunning, swarm.TaskStatePending, false},
	} {
		service := swarm.Service{Spec: swarm.ServiceSpec{Mode: swarm.ServiceMode{Replicated: &swarm.ReplicatedService{Replicas: &c.count}}}}
		if got := aboutToBeDeleted(swarm.Task{DesiredState: c.desired, Status: swarm.TaskStatus{State: c.state}}, service); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
