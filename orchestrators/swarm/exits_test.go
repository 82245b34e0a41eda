package swarm

import (
	"testing"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestExitsSayOnlyWhatSwarmKnows(t *testing.T) {
	began := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	ended := func(id string, second time.Duration, limit int64, reason string) swarm.Task {
		return swarm.Task{
			ID: id, Slot: 1, NodeID: "n", DesiredState: swarm.TaskStateShutdown,
			Spec:   swarm.TaskSpec{Resources: &swarm.ResourceRequirements{Limits: &swarm.Limit{MemoryBytes: limit}}},
			Status: swarm.TaskStatus{State: swarm.TaskStateFailed, Timestamp: began.Add(second * time.Second), Err: reason, ContainerStatus: &swarm.ContainerStatus{ContainerID: "c" + id}},
		}
	}
	tasks := []swarm.Task{
		ended("a", 3, 64<<20, "task: non-zero exit (137)"),
		ended("b", 1, 0, "task: non-zero exit (137)"),
		ended("c", 2, 64<<20, "task: non-zero exit (3)"),
		{ID: "d", Slot: 1, NodeID: "n", DesiredState: swarm.TaskStateRunning, Status: swarm.TaskStatus{State: swarm.TaskStateRunning}},
	}
	w := workloadOf("fn-aaaaaa", swarm.Service{}, tasks, nodesByID{"n": {Description: swarm.NodeDescription{Hostname: "worker"}}}, "", began)
	want := []struct {
		container string
		code      int
		maybe     bool
	}{{"cb", 137, false}, {"cc", 3, false}, {"ca", 137, true}}
	if len(w.Exits) != len(want) || len(w.Replicas) != 1 || w.Replicas[0].Restarts != 3 || *w.LastFailure != w.Exits[2].Fault {
		t.Fatalf("got %+v", w)
	}
	for i, exit := range w.Exits {
		if exit.Kind != orchestrators.Exited || exit.NodeName != "worker" || exit.Container != want[i].container || exit.ExitCode != want[i].code || exit.MaybeOutOfMemory != want[i].maybe {
			t.Errorf("exit %d is %+v, want %+v", i, exit, want[i])
		}
	}
}
