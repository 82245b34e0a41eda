//go:build integration && chaos

package integration

import (
	"net/http"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

func TestNodeRunsFunctionsAgainAfterAFault(t *testing.T) {
	node := cluster.Second
	faults := map[string]func(harness.T) (undo func()){
		"pause": node.Pause, "kill": node.Kill, "partition": node.Partition, "drain": node.Drain,
	}
	for name, fault := range faults {
		t.Run(name, func(t *testing.T) {
			fn := cluster.Gateway.DeployReady(t, harness.Constraints(cluster.ZoneConstraint(node)), harness.Abrupt)
			undo := fault(t)
			fn.WaitAvailable(t, 0)
			undo()
			fn.WaitAvailable(t, 1)
			fn.Call(t, "/").Want(t, http.StatusOK)
		})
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
	fn.WaitAvailable(t, 1)
	if info := fn.Info(t, "/"); info.Version != "kept" {
		t.Errorf("version %q answered, want kept", info.Version)
	}
}
