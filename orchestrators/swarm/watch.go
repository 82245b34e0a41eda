package swarm

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// Swarm has no events for tasks, so they are polled.
	taskPollInterval = time.Second
	// watchTimeout is how long the engine may leave a watch's request unanswered.
	watchTimeout = 5 * time.Second
)

var errNoAnswer = errors.New("the Docker engine does not answer")

// Watch implements orchestrators.Driver.
func (d *Driver) Watch(ctx context.Context, hint func(orchestrators.Hint)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// A frozen engine keeps the event stream open, so every poll is a heartbeat too.
	timeout := time.AfterFunc(watchTimeout, func() { cancel(errNoAnswer) })
	defer timeout.Stop()

	err := d.watch(ctx, hint, func() { timeout.Reset(taskPollInterval + watchTimeout) })
	if ctx.Err() != nil {
		return classify(context.Cause(ctx))
	}
	return err
}

func (d *Driver) watch(ctx context.Context, hint func(orchestrators.Hint), resetTimeout func()) error {
	// The engine answers before it subscribes. Asking for the events since its
	// own current time closes that gap.
	info, err := d.engine.Info(ctx)
	if err != nil {
		return classify(err)
	}
	messages, broken := d.engine.Events(ctx, events.ListOptions{Since: info.SystemTime, Filters: filters.NewArgs(
		filters.Arg("type", string(events.ConfigEventType)),
		filters.Arg("type", string(events.ServiceEventType)),
		filters.Arg("type", string(events.NodeEventType)),
	)})
	seen, err := d.snapshotTasks(ctx)
	if err != nil {
		return err
	}
	if len(broken) > 0 {
		return classify(<-broken)
	}
	resetTimeout()
	hint(orchestrators.Hint{Everything: true})

	poll := time.NewTicker(taskPollInterval)
	defer poll.Stop()
	for {
		select {
		case err := <-broken:
			return orchestrators.Errorf(orchestrators.ErrUnavailable, "the Docker engine's events ended: %w", engineError{err})
		case message := <-messages:
			if h, ours := d.hintOf(message); ours {
				hint(h)
			}
		case <-poll.C:
			current, err := d.snapshotTasks(ctx)
			if err != nil {
				return err
			}
			resetTimeout()
			for owner := range changedOwners(seen, current) {
				hint(orchestrators.Hint{Owner: owner})
			}
			seen = current
		}
	}
}

// hintOf goes by names alone, since an event has no labels.
func (d *Driver) hintOf(message events.Message) (hint orchestrators.Hint, ours bool) {
	name := message.Actor.Attributes["name"]
	switch message.Type {
	case events.ConfigEventType:
		key, named := strings.CutPrefix(name, d.storePrefix())
		return orchestrators.Hint{Record: orchestrators.RecordKey(key)}, named
	case events.ServiceEventType:
		id, named := d.workloadID(name)
		return orchestrators.Hint{Owner: id.Owner()}, named
	}
	return orchestrators.Hint{Everything: true}, true
}

// taskVersion differs whenever what ListWorkloads says of a task may.
type taskVersion struct {
	id           string
	version      orchestrators.Version
	lacksAddress bool
	kill         protocol.Kill
}

type taskSnapshot map[taskVersion]orchestrators.Owner

func (d *Driver) snapshotTasks(ctx context.Context) (taskSnapshot, error) {
	tasks, err := d.listTasks(ctx)
	if err != nil {
		return nil, err
	}
	d.followExits(ctx, tasks)
	snapshot := make(taskSnapshot, len(tasks))
	now := time.Now()
	for _, task := range tasks {
		version := taskVersion{task.ID, versionOf(task.Meta), lacksAddress(task, now), d.kills.of(containerOf(task)).kill}
		snapshot[version] = orchestrators.Owner(labelsOf(task)[ownerLabel])
	}
	return snapshot, nil
}

func changedOwners(before, after taskSnapshot) map[orchestrators.Owner]bool {
	changed := map[orchestrators.Owner]bool{}
	for _, pair := range [][2]taskSnapshot{{before, after}, {after, before}} {
		for task, owner := range pair[0] {
			if pair[1][task] != owner && owner != "" {
				changed[owner] = true
			}
		}
	}
	return changed
}
