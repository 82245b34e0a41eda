package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/events"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Container is a running replica as its node's engine sees it.
// Config.Hostname is the name that the test function gives in its replies.
type Container struct {
	container.InspectResponse
	Node *Node
}

// Containers returns the running containers of every function with this one's
// name, in any namespace or installation, on the nodes that are not paused or killed.
func (f *Function) Containers(t T) []Container {
	t.Helper()
	var found []Container
	for _, node := range []*Node{f.Client.cluster.Main, f.Client.cluster.Second} {
		if node.silent.Load() {
			continue
		}
		listed, err := node.Engine.ContainerList(t.Context(), container.ListOptions{
			Filters: filters.NewArgs(filters.Arg("label", "faas_function="+f.Name)),
		})
		must.OK(t, err)
		for _, summary := range listed {
			inspected, err := node.Engine.ContainerInspect(t.Context(), summary.ID)
			if errdefs.IsNotFound(err) {
				continue
			}
			must.OK(t, err)
			found = append(found, Container{inspected, node})
		}
	}
	slices.SortFunc(found, func(a, b Container) int { return strings.Compare(a.ID, b.ID) })
	return found
}

// ContainerIDs is Containers in a form to compare, to show that nothing was restarted.
func (f *Function) ContainerIDs(t T) []string {
	t.Helper()
	var ids []string
	for _, found := range f.Containers(t) {
		ids = append(ids, found.ID)
	}
	return ids
}

// WantContainers checks that exactly these containers run, as ContainerIDs gave them.
func (f *Function) WantContainers(t T, ids []string) {
	t.Helper()
	if now := f.ContainerIDs(t); !slices.Equal(now, ids) {
		t.Errorf("the containers of %s were %.12q and are now %.12q", f.Name, ids, now)
	}
}

// WaitContainers waits until exactly that many containers run.
func (f *Function) WaitContainers(t T, count int) []Container {
	t.Helper()
	var found []Container
	Eventually(t, Patience, fmt.Sprintf("%s to have %d containers", f.Name, count), func() error {
		if found = f.Containers(t); len(found) != count {
			return fmt.Errorf("it has %d", len(found))
		}
		return nil
	})
	return found
}

// Signal sends the replica a signal such as "SIGKILL" or "SIGSTOP", behind the orchestrator's back.
func (c Container) Signal(t T, signal string) {
	t.Helper()
	must.OK(t, c.Node.Engine.ContainerKill(t.Context(), c.ID, signal))
}

// Moments records when the function's containers on a node have the event, such as "start" or "die".
// The result returns those so far.
func (f *Function) Moments(t T, node *Node, event string) func() []time.Time {
	messages, ended := node.Engine.Events(t.Context(), events.ListOptions{
		Since:   time.Now().Format(time.RFC3339Nano),
		Filters: filters.NewArgs(filters.Arg("label", "faas_function="+f.Name), filters.Arg("event", event)),
	})
	var mu sync.Mutex
	var moments []time.Time
	go func() {
		for {
			select {
			case message := <-messages:
				mu.Lock()
				moments = append(moments, time.Unix(0, message.TimeNano))
				mu.Unlock()
			case <-ended:
				return
			}
		}
	}()
	return func() []time.Time {
		mu.Lock()
		defer mu.Unlock()
		return slices.Clone(moments)
	}
}

// ListeningAt returns when the replica said that it listens.
func (c Container) ListeningAt(t T) time.Time {
	t.Helper()
	return c.Node.printedAt(t, c.ID, "listening on port")
}

// printedAt returns when the container last printed the text, waiting until it has.
func (n *Node) printedAt(t T, containerID, text string) (at time.Time) {
	t.Helper()
	Eventually(t, Patience, "the line "+text, func() error {
		for line := range strings.Lines(linesWith(n.logs(t.Context(), filters.NewArgs(filters.Arg("id", containerID))), text)) {
			stamp, _, _ := strings.Cut(line, " ")
			must.OK(t, at.UnmarshalText([]byte(stamp)))
		}
		if at.IsZero() {
			return errors.New("it has not been printed")
		}
		return nil
	})
	return at
}

// logs returns what the matching containers have printed, and
// why any of it could not be read.
func (n *Node) logs(ctx context.Context, filter filters.Args) string {
	listed, err := n.Engine.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
	if err != nil {
		return err.Error()
	}
	var text strings.Builder
	for _, summary := range slices.Backward(listed) {
		stream, err := n.Engine.ContainerLogs(ctx, summary.ID, container.LogsOptions{ShowStdout: true, ShowStderr: true, Timestamps: true})
		if err == nil {
			_, err = stdcopy.StdCopy(&text, &text, stream)
			stream.Close()
		}
		if err != nil {
			fmt.Fprintln(&text, err)
		}
	}
	return text.String()
}

// removeStopping gives the orchestrator time to stop the containers. A node that
// has not yet heard of their removal would start new ones in their place.
func (n *Node) removeStopping(ctx context.Context, filter filters.Args) error {
	for start := time.Now(); time.Since(start) < 10*time.Second; time.Sleep(pollInterval) {
		if running, err := n.Engine.ContainerList(ctx, container.ListOptions{Filters: filter}); err != nil || len(running) == 0 {
			break
		}
	}
	return n.removeContainers(ctx, filter)
}

func (n *Node) removeContainers(ctx context.Context, filter filters.Args) error {
	listed, err := n.Engine.ContainerList(ctx, container.ListOptions{All: true, Filters: filter})
	if err != nil {
		return err
	}
	for _, summary := range listed {
		err := n.Engine.ContainerRemove(ctx, summary.ID, container.RemoveOptions{Force: true})
		// The orchestrator may be removing it too.
		if err != nil && !errdefs.IsNotFound(err) && !errdefs.IsConflict(err) {
			return err
		}
	}
	return nil
}
