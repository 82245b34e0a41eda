//go:build chaos

package chaos

import (
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

// onBothNodes deploys a function with replicas on each node, and says how many are on the second.
func onBothNodes(t *testing.T, options ...harness.Option) (fn *harness.Function, onSecond uint64) {
	t.Helper()
	fn = cluster.Gateway.DeployReady(t, harness.Replicas(4), harness.All(options...))
	for _, container := range fn.Containers(t) {
		if container.Node == cluster.Second {
			onSecond++
		}
	}
	if onSecond == 0 || onSecond == 4 {
		t.Fatalf("%d of 4 replicas are on the second node", onSecond)
	}
	return fn, onSecond
}

func TestLostWorkersReplicasLeaveAndAreReplaced(t *testing.T) {
	for name, fault := range map[string]func(harness.T) func(){"killed": cluster.Second.Kill, "partitioned": cluster.Second.Partition} {
		t.Run(name, func(t *testing.T) {
			fn, lost := onBothNodes(t, harness.Abrupt)
			load := fn.StartLoad(t, harness.LoadOptions{Route: "/sleep?for=100ms", Callers: 8})
			time.Sleep(time.Second)
			fault(t)
			struck := time.Now()
			fn.WaitAvailable(t, 4-lost)
			left := since(struck)
			if len(fn.Logs(t, "")) == 0 {
				t.Error("the other node's logs are missing")
			}
			fn.WaitAvailable(t, 4)
			replaced, result := since(struck), load.Stop()

			t.Logf("left the count after %s, replaced after %s; %d of %d calls failed, the slowest took %s", left, replaced, result.Failed, result.Calls, result.Worst)
			if left > 3*time.Second || result.LastFailedAt.After(struck.Add(left)) || result.Worst > 20*time.Second {
				t.Errorf("the fault came at %s, and the failures are %q", struck.UTC(), result.FirstFailures)
			}
		})
	}
}

func TestDrainedNodeFailsNoCall(t *testing.T) {
	abrupt, _ := onBothNodes(t, harness.Abrupt)
	graceful, _ := onBothNodes(t, harness.Env("write_timeout", "1m"))
	var calls []<-chan harness.Outcome
	for range 4 {
		calls = append(calls, graceful.StartCall(t, "/sleep?for=40s"))
	}
	graceful.WaitInFlight(t, 4)
	loads := []*harness.Load{abrupt.StartLoad(t, harness.LoadOptions{Route: "/sleep?for=200ms"}), graceful.StartLoad(t, harness.LoadOptions{})}

	cluster.Second.Drain(t)
	for _, call := range calls {
		(<-call).Want(t, http.StatusOK)
	}
	for _, fn := range []*harness.Function{abrupt, graceful} {
		fn.WaitFor(t, "to leave the node", func(s harness.Status) bool {
			return s.AvailableReplicas == 4 && !slices.ContainsFunc(fn.Containers(t), func(c harness.Container) bool { return c.Node == cluster.Second })
		})
	}
	for _, load := range loads {
		load.Stop().WantNoFailure(t)
	}
}

func TestFunctionsAreBackAfterEveryNodeIsRestarted(t *testing.T) {
	fn := cluster.Gateway.DeployReady(t, harness.Version("kept"), harness.Abrupt)
	cluster.Second.Restart(t)
	cluster.Main.Restart(t)
	if cluster.Control != cluster.Main {
		cluster.Control.Restart(t)
	}
	cluster.WaitServing(t)
	fn.WantVersion(t, "kept")
}
