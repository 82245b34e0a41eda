//go:build chaos

package chaos

import (
	"errors"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

const outage = time.Minute

// startLoads returns what stops them and checks that no call failed.
func startLoads(t *testing.T, functions []*harness.Function) (stop func()) {
	var loads []*harness.Load
	for _, fn := range functions {
		loads = append(loads, fn.StartLoad(t, harness.LoadOptions{}))
	}
	return func() {
		t.Helper()
		for _, load := range loads {
			load.Stop().WantNoFailure(t)
		}
	}
}

// The provider and the function are on the second node, since Swarm's manager takes its containers with it.
func TestCallsGoOnWhileTheOrchestratorIsAway(t *testing.T) {
	control := cluster.Control
	for name, fault := range map[string]func(harness.T) func(){"frozen": control.Pause, "restarted": control.Kill, "cut off": control.Partition} {
		t.Run(name, func(t *testing.T) {
			provider := cluster.NewProviderOn(t, cluster.Second, cluster.NewInstallation(t))
			provider.Start(t)
			fn := provider.DeployReady(t, harness.Replicas(2), cluster.On(cluster.Second))
			containers, workload := fn.ContainerIDs(t), fn.Workloads(t)[0].Name
			called := []*harness.Function{fn}
			if control != cluster.Main {
				called = append(called, cluster.Gateway.DeployReady(t, harness.Replicas(2)))
			}
			stopLoads := startLoads(t, called)

			undo := fault(t)
			struck := time.Now()
			provider.DoJSON(t, http.MethodPost, "/system/functions", provider.NewFunction(t).Spec).Want(t, http.StatusServiceUnavailable)
			t.Logf("a write was refused after %s", since(struck))
			harness.Consistently(t, outage-time.Since(struck), "the status", func() error {
				if status := fn.Status(t); status.AvailableReplicas != 2 {
					return fmt.Errorf("%d are available", status.AvailableReplicas)
				}
				return nil
			})
			stopLoads()
			fn.WantContainers(t, containers)

			// An orchestrator that missed the nodes' heartbeats now replaces their replicas.
			stopLoads = startLoads(t, called)
			undo()
			back := time.Now()
			if now := fn.Workloads(t); len(now) != 1 || now[0].Name != workload {
				t.Errorf("%s has become %+v", workload, now)
			}
			harness.Version("2")(&fn.Spec)
			harness.Eventually(t, harness.Patience, "a write to be taken", func() error {
				if answer := provider.DoJSON(t, http.MethodPut, "/system/functions", fn.Spec); answer.Status != http.StatusAccepted {
					return errors.New(answer.Want(t, http.StatusServiceUnavailable).String())
				}
				return nil
			})
			fn.WaitSettled(t)
			t.Logf("an update was complete %s after the orchestrator was back", since(back))
			time.Sleep(10 * time.Second)
			stopLoads()
			cluster.WaitServing(t)
		})
	}
}

func TestProviderThatStartsInAnOutageSaysWhyAndKeepsTrying(t *testing.T) {
	provider := cluster.NewProviderOn(t, cluster.Second, cluster.NewInstallation(t))
	heal := cluster.Control.RefuseAPI(t, cluster.Second)
	provider.Launch(t)
	provider.WaitUnready(t, cluster.Control.Address)
	provider.Get(t, "/system/functions").Want(t, http.StatusServiceUnavailable, "not ready")
	heal()
	provider.WaitReady(t)
	provider.Deploy(t, harness.Abrupt).Call(t, "/").Want(t, http.StatusOK)
}
