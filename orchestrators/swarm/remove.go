package swarm

import (
	"context"
	"slices"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	reapPoll = 50 * time.Millisecond
	// reapWait is ample for a thousand tasks. One that is still there by then is stuck, not being deleted.
	reapWait = 10 * time.Second
)

// RemoveWorkload implements orchestrators.Workloads.
func (d *Driver) RemoveWorkload(ctx context.Context, id orchestrators.WorkloadID) error {
	service, err := d.findService(ctx, id)
	if err == nil {
		err = d.removeService(ctx, service.Service)
	}
	return orchestrators.IgnoreNotFound(err)
}

// removeService first lets Swarm delete the tasks that a lower count has ended. The leader's
// engine panics if a task is deleted just as its service is (moby/swarmkit#3222).
func (d *Driver) removeService(ctx context.Context, service swarm.Service) error {
	for end := time.Now().Add(reapWait); time.Now().Before(end); time.Sleep(reapPoll) {
		tasks, err := d.engine.TaskList(ctx, swarm.TaskListOptions{Filters: filters.NewArgs(filters.Arg("service", service.ID))})
		if err != nil {
			return classify(err)
		}
		if !slices.ContainsFunc(tasks, func(task swarm.Task) bool { return aboutToBeDeleted(task, service) }) {
			break
		}
	}
	return classify(d.engine.ServiceRemove(ctx, service.ID))
}

// aboutToBeDeleted leaves out a task that is still stopping: Swarm deletes that a quarter of a second after it has ended.
func aboutToBeDeleted(task swarm.Task, service swarm.Service) bool {
	replicated := service.Spec.Mode.Replicated
	atZero := replicated != nil && replicated.Replicas != nil && *replicated.Replicas == 0
	unassigned := task.Status.State == swarm.TaskStateNew || task.Status.State == swarm.TaskStatePending
	if task.DesiredState == swarm.TaskStateRemove {
		return unassigned || isFinal(task.Status.State)
	}
	return unassigned && atZero && task.DesiredState != swarm.TaskStateShutdown
}
