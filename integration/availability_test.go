//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

func TestAvailableMeansThatACallIsServed(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]string{"plain": cluster.Images.Plain, "healthcheck": cluster.Images.Healthcheck} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.Deploy(t, harness.Image(image), harness.Env("listen_delay", "3s"))
			var countedAt time.Time
			fn.WaitFor(t, "to be available", func(status harness.Status) bool {
				countedAt = time.Now()
				return status.AvailableReplicas > 0
			})
			// The nodes share this machine's clock.
			if info := fn.Info(t, "/"); countedAt.Before(info.ListeningAt) {
				t.Errorf("counted at %s, but listening only at %s", countedAt, info.ListeningAt)
			}
			if entry, _ := fn.Listed(t); entry.AvailableReplicas != 1 {
				t.Errorf("the list has %d available, want 1", entry.AvailableReplicas)
			}
		})
	}
}

func TestReplicaThatNeverPassesItsProbeIsNotCounted(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.Deploy(t, harness.Env("never_ready", "true"), harness.Abrupt)
	fn.WaitContainers(t, 1)
	harness.Consistently(t, 4*time.Second, "no available replica", func() error {
		entry, _ := fn.Listed(t)
		if status := fn.Status(t); status.AvailableReplicas > 0 || entry.AvailableReplicas > 0 {
			return fmt.Errorf("the status has %d and the list %d", status.AvailableReplicas, entry.AvailableReplicas)
		}
		return nil
	})
}

func TestSickReplicaLeavesTheCountAndTheRotation(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		route   string
		options []harness.Option
	}{
		"default probe":     {"/unhealthy", nil},
		"ready annotation":  {"/unready", []harness.Option{harness.Annotation("com.openfaas.ready.http.path", "/ready")}},
		"health annotation": {"/unready", []harness.Option{harness.Annotation("com.openfaas.health.http.path", "/ready")}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.DeployReady(t, append(c.options, harness.Replicas(2))...)
			sick := fn.Info(t, c.route)
			fn.WaitAvailable(t, 1)
			for range 20 {
				// Nomad restarts a sick replica under the same host name.
				if info := fn.Info(t, "/"); info.Hostname == sick.Hostname && info.ListeningAt.Equal(sick.ListeningAt) {
					t.Fatalf("%s still gets calls", sick.Hostname)
				}
			}
		})
	}
}

func TestReplicaThatIsReadyAgainComesBack(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Annotation("com.openfaas.ready.http.path", "/ready"))
	before := fn.Info(t, "/unready?for=6s")
	fn.WaitAvailable(t, 0)
	fn.WaitAvailable(t, 1)
	if after := fn.Info(t, "/"); !after.ListeningAt.Equal(before.ListeningAt) {
		t.Error("the replica was restarted, though only its readiness failed")
	}
}

func TestFailedDialMovesToAnotherReplica(t *testing.T) {
	t.Parallel()
	// With probes this rare, the calls are the first to find the replica gone.
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(2), harness.Annotation("com.openfaas.ready.http.periodSeconds", "20"))
	fn.Containers(t)[0].Signal(t, "SIGKILL")
	for range 20 {
		fn.Client.Do(t, http.MethodPost, fn.Path("/echo"), "once").Want(t, http.StatusOK)
	}
	fn.WaitContainers(t, 2)
	fn.WaitAvailable(t, 2)
}
