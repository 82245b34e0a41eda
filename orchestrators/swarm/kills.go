package swarm

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// killWait bounds how long a read of workloads waits for agents, which it does once for each exit.
	killWait = 500 * time.Millisecond
	// killRetry is how soon the watch asks again about an exit that got no answer.
	killRetry = 10 * time.Second
	// watchdogExitCode is of-watchdog's when its child has died.
	watchdogExitCode = 1
)

// kills holds what agents said of the containers that exited. Swarm gives only
// the exit code, which does not tell the kernel's kill from another.
type kills struct {
	mu          sync.Mutex
	byContainer map[string]killAnswer
}

type killAnswer struct {
	askedAt  time.Time
	answered bool
	// kill is empty if the agent never saw the container.
	kill protocol.Kill
}

// containerOf returns nothing for a task that has no container yet.
func containerOf(task swarm.Task) string {
	if task.Status.ContainerStatus == nil {
		return ""
	}
	return task.Status.ContainerStatus.ContainerID
}

func exitedByItself(task swarm.Task) bool {
	fault := failureOf(task)
	return fault != nil && fault.Kind == orchestrators.Exited
}

// askAboutNewExits comes before the first report of an exit, so that the report need not change.
func (d *Driver) askAboutNewExits(ctx context.Context, tasks []swarm.Task) {
	d.askAboutExits(ctx, tasks, func(answer killAnswer) bool { return answer.askedAt.IsZero() })
}

// followExits takes every task. It asks again where there was no answer, and forgets the tasks that are gone.
func (d *Driver) followExits(ctx context.Context, tasks []swarm.Task) {
	d.askAboutExits(ctx, tasks, func(answer killAnswer) bool { return !answer.answered && time.Since(answer.askedAt) >= killRetry })
	kept := map[string]bool{}
	for _, task := range tasks {
		if isFinal(task.Status.State) {
			kept[containerOf(task)] = true
		}
	}
	d.kills.mu.Lock()
	defer d.kills.mu.Unlock()
	// A recent answer may be about an exit that came after these tasks were listed.
	maps.DeleteFunc(d.kills.byContainer, func(id string, answer killAnswer) bool { return !kept[id] && time.Since(answer.askedAt) > killRetry })
}

func (d *Driver) askAboutExits(ctx context.Context, tasks []swarm.Task, due func(killAnswer) bool) {
	byNode := map[string][]string{}
	for _, task := range tasks {
		if id := containerOf(task); id != "" && isFinal(task.Status.State) && due(d.kills.of(id)) && exitedByItself(task) {
			byNode[task.NodeID] = append(byNode[task.NodeID], id)
		}
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	for nodeID, containers := range byNode {
		asking.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, killWait)
			defer cancel()
			var said map[string]protocol.Kill
			err := d.askAgent(ctx, nodeID, func(agent protocol.Client) (err error) {
				said, err = agent.Kills(ctx, containers)
				return err
			})
			for _, id := range containers {
				d.kills.note(id, killAnswer{askedAt: time.Now(), answered: err == nil, kill: said[id]})
			}
		})
	}
}

func (k *kills) of(container string) killAnswer {
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.byContainer[container]
}

// note keeps the first answer.
func (k *kills) note(container string, answer killAnswer) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if !k.byContainer[container].answered {
		k.byContainer[container] = answer
	}
}

// correct gives a workload's exits the agents' word.
func (k *kills) correct(w orchestrators.Workload) orchestrators.Workload {
	for i := range w.Exits {
		exit := &w.Exits[i]
		kill := k.of(exit.Container).kill
		if kill == "" || exit.Kind != orchestrators.Exited {
			continue
		}
		exit.MaybeOutOfMemory = false
		if kill == protocol.Killed || kill == protocol.Suspected && (exit.ExitCode == killedExitCode || exit.ExitCode == watchdogExitCode) {
			exit.Kind = orchestrators.OutOfMemory
		}
	}
	w.SetExits(w.Exits)
	return w
}
