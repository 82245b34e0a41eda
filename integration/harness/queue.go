package harness

import (
	"errors"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Queue is a queue that a test started. It keeps its address and its store when it is started again.
type Queue struct {
	*Process
	// Setting is the queue_url that a provider on any node needs, written "name=value".
	Setting string
	// URL is where the test reaches it.
	URL string
}

// StartQueue starts one more queue, with settings written "name=value", and waits until it serves.
func (c *Cluster) StartQueue(t T, settings ...string) *Queue {
	t.Helper()
	port := c.FreePort()
	config := &container.Config{Image: c.providerImage, Cmd: []string{"queue"}, Env: append([]string{
		"queue_port=" + port, "metrics_port=" + c.FreePort(), "secret_mount_path=/login",
	}, settings...)}
	q := &Queue{Process: c.Main.newProcess(t, config, &container.HostConfig{NetworkMode: "host"}), URL: "nats://" + c.Main.Address + ":" + port}
	q.Setting = "queue_url=" + q.URL
	q.writeLogin(t)
	q.Start(t)
	return q
}

// Start starts the queue, or starts it again, and waits until it serves.
func (q *Queue) Start(t T) {
	t.Helper()
	q.Launch(t)
	Eventually(t, Patience, "the queue", func() error {
		if complaint := strings.TrimSpace(q.Exec(t, "/faas-caravan", "health")); complaint != "" {
			return errors.New(complaint)
		}
		return nil
	})
}

// ReplicateQueue takes the manual's step to three replicas: the first two on Main, and the third on Second.
// When the test ends there is one again, and it is empty. It is not for parallel tests.
func (c *Cluster) ReplicateQueue(t T) {
	t.Helper()
	c.ReinstallAfter(t)
	c.Install(t, "QUEUE_REPLICAS=3")
}

// KillQueue ends one replica of the shipped queue on the main node as kill -9 does. The orchestrator starts it again.
func (c *Cluster) KillQueue(t T, replica int) {
	t.Helper()
	listed, err := c.Main.Engine.ContainerList(t.Context(), container.ListOptions{Filters: shippedQueues()})
	must.OK(t, err)
	for _, summary := range listed {
		p := &Process{node: c.Main, containerID: summary.ID}
		if len(listed) == 1 || slices.Contains(p.Inspect(t).Config.Env, "queue_member="+strconv.Itoa(replica)) {
			p.Signal(t, "SIGKILL")
			return
		}
	}
	t.Fatalf("replica %d of the queue does not run on %s", replica, c.Main.Name)
}

// shippedQueues matches the containers' names on Swarm and on Nomad, but not the gateway's queue-worker.
func shippedQueues() filters.Args {
	return filters.NewArgs(filters.Arg("name", `^openfaas_queue(-[23])?\.`), filters.Arg("name", "^queue-[0-9a-f]{8}-"))
}
