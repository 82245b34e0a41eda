//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
)

func TestStandaloneProviderCountsAndStampsCalls(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t), "standalone=true")
	info, err := provider.SDK.GetInfo(t.Context())
	if err != nil || info.Provider.Orchestration != cluster.Orchestrator || info.Version.Release == "" {
		t.Errorf("info is %+v (error: %v), want the gateway's shape", info, err)
	}

	fn := provider.Deploy(t, harness.Abrupt)
	if echo := harness.Decode[reply.Echo](t, fn.Call(t, "/echo")); echo.Header.Get("X-Call-Id") == "" || echo.Header.Get("X-Start-Time") == "" {
		t.Errorf("the call arrived with %v", echo.Header)
	}
	fn.Call(t, "/echo?status=418").Want(t, http.StatusTeapot)
	fn.WaitSettled(t)
	if entry, _ := fn.Listed(t); entry.InvocationCount != 2 {
		t.Errorf("invocationCount is %v, want 2", entry.InvocationCount)
	}

	own := fn.MetricLabel()
	for _, c := range []struct {
		name, label string
		want        float64
	}{
		{"calls_total", `code="200"`, 1}, {"calls_total", `code="418"`, 1}, {"call_duration_seconds_count", own, 2},
		{"calls_in_flight", own, 0}, {"calls_held", own, 0}, {"cold_start_seconds_count", own, 1},
		{"replicas_desired", own, 1}, {"replicas_available", own, 1},
		{"rollouts_total", `outcome="complete"`, 1}, {"orchestrator_errors_total", "", 0},
	} {
		if got := provider.MustMetric(t, "faas_caravan_"+c.name, c.label); got != c.want {
			t.Errorf("%s{%s} is %v, want %v", c.name, c.label, got, c.want)
		}
	}
	if provider.MustMetric(t, "faas_caravan_orchestrator_requests_total") == 0 {
		t.Error("no request to the orchestrator was counted")
	}

	fn.Delete(t)
	harness.Eventually(t, harness.Patience, "its series to go", func() error {
		for _, name := range []string{"calls_total", "replicas_desired"} {
			if _, found := provider.Metric(t, "faas_caravan_"+name, own); found {
				return fmt.Errorf("%s is left", name)
			}
		}
		return nil
	})
}
