package harness

import (
	"errors"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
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

// shippedQueues matches the containers' names on Swarm and on Nomad, but not the gateway's queue-worker.
func shippedQueues() filters.Args {
	return filters.NewArgs(filters.Arg("name", `^openfaas_queue(-[23])?\.`), filters.Arg("name", "^queue-[0-9a-f]{8}-"))
}
