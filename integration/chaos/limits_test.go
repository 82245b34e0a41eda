//go:build chaos

package chaos

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/network"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestPlatformAtItsLimit(t *testing.T) {
	if cluster.Orchestrator == harness.Swarm {
		testOverlayHasNoAddressLeft(t)
	} else {
		testNomadAnswers429(t)
	}
}

func testOverlayHasNoAddressLeft(t *testing.T) {
	name, engine := harness.UniqueName(t), cluster.Main.Engine
	_, err := engine.NetworkCreate(t.Context(), name, network.CreateOptions{
		Driver: "overlay", Attachable: true, IPAM: &network.IPAM{Config: []network.IPAMConfig{{Subnet: "10.63.0.0/29"}}},
	})
	must.OK(t, err)
	t.Cleanup(func() { cluster.RemoveNetwork(t, name) })
	provider := cluster.NewProvider(t, cluster.NewInstallation(t), "network="+name)
	must.OK(t, engine.NetworkConnect(t.Context(), name, provider.Inspect(t).ID, nil))
	provider.Start(t)

	fn := provider.DeployReady(t, cluster.On(cluster.Main), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{})
	fn.Scale(t, 10)
	status := fn.WaitFor(t, "to say why", func(s harness.Status) bool { return strings.Contains(s.Reason, "no address left") })
	t.Logf("%d of %d available: %s", status.AvailableReplicas, status.Replicas, status.Reason)
	load.Stop().WantNoFailure(t)
}

func testNomadAnswers429(t *testing.T) {
	// A client's agent, since the test server allows more connections than Nomad does by default.
	agent := cluster.Second.Address + ":4646"
	provider := cluster.StartProvider(t, cluster.NewInstallation(t), "NOMAD_ADDR=http://"+agent)
	var functions []*harness.Function
	for range 12 {
		functions = append(functions, provider.Deploy(t, harness.SleepsAfter("100ms"), harness.Abrupt))
	}
	for _, fn := range functions {
		fn.WaitAsleep(t)
	}
	open := strings.Count(cluster.Main.Exec(t, "ss", "-Htn", "state", "established", "dst", agent), "\n") + 1
	if t.Logf("%d connections to Nomad", open); open > 40 {
		t.Error("that is more than the pools hold")
	}

	// Nomad takes 100 connections from one address, and the provider must open new ones.
	provider.Kill(t)
	release := cluster.Main.HoldConnections(t, agent, 100)
	provider.Launch(t)
	provider.WaitUnready(t, "429")
	release()
	provider.WaitReady(t)

	cluster.Main.HoldConnections(t, agent, 100)
	var calls []<-chan harness.Outcome
	for _, fn := range functions {
		calls = append(calls, fn.StartCall(t, "/"))
	}
	for _, call := range calls {
		(<-call).Want(t, http.StatusOK)
	}
	t.Logf("%v requests were refused and sent again", provider.MustMetric(t, "faas_caravan_orchestrator_errors_total"))
}

// With a hundredth of a core, the start alone can take a minute.
func TestTheLeastCPULimitStarts(t *testing.T) {
	fn := cluster.Gateway.Deploy(t, harness.Limits("1b", "1m"), harness.Abrupt)
	harness.Eventually(t, 4*time.Minute, "its container", func() error {
		if len(fn.Containers(t)) == 0 {
			return errors.New("none runs")
		}
		return nil
	})
}
