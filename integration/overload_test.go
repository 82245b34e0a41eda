//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

// It is not parallel, since it takes every core for a few seconds.
func TestOverloadIsRefused(t *testing.T) {
	provider := cluster.StartCappedProvider(t, 512)
	stuck := provider.Deploy(t, harness.Replicas(1), harness.Env("listen_delay", "1h"), harness.Abrupt)
	healthy := provider.DeployReady(t, harness.Replicas(1), harness.Abrupt)

	result := provider.Flood(t, healthy, 5000, stuck.RawGet("/", "X-Large: "+strings.Repeat("x", 60<<10)))
	if t.Logf("%+v", result); result.Open < 100 || result.Refused == 0 {
		t.Error("want some calls held, and the others refused")
	}
}
