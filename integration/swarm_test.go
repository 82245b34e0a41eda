//go:build integration

package integration

import (
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

// Doctor knows a provider by its settings, which the driver names on its own.
func TestDoctorRecognisesTheShippedSwarmProvider(t *testing.T) {
	t.Parallel()
	if cluster.Orchestrator != harness.Swarm {
		t.Skip("only Swarm has an overlay")
	}
	wantCommand(t, "doctor --orchestrator swarm", 0, "openfaas_provider is on openfaas")
}
