//go:build bench

package bench

import (
	"fmt"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

// Three providers each get all the calls that 16 callers can make, and then a revision that fails every one.
func BenchmarkRollback(b *testing.B) {
	installation := cluster.NewInstallation(b)
	var providers []*harness.Provider
	for range 3 {
		providers = append(providers, cluster.StartProvider(b, installation))
	}
	fn := providers[0].DeployReady(b, harness.Replicas(1), harness.Abrupt)
	for round := range 3 {
		var loads []*harness.Load
		began := time.Now()
		for _, provider := range providers {
			loads = append(loads, fn.Via(provider.Client).StartLoad(b, harness.LoadOptions{Route: "/flaky?for=0s", Callers: 16, Pause: time.Nanosecond}))
		}
		fn.Update(b, harness.DefaultWindow, harness.Version(fmt.Sprint(round)), harness.Env("fail_percent", "100"))
		fn.WaitFailed(b, "calls with 500")
		rolledBack, calls, failed := time.Now(), 0, 0
		first := rolledBack
		for _, load := range loads {
			result := load.Stop()
			if calls, failed = calls+result.Calls, failed+result.Failed; result.Failed > 0 && result.FirstFailedAt.Before(first) {
				first = result.FirstFailedAt
			}
		}
		row("Rollback", fmt.Sprintf("%.0f calls a second", float64(calls)/time.Since(began).Seconds()), fmt.Sprint(failed, " failed"),
			"from the first failure: "+ms(rolledBack.Sub(first)))
		fn.WaitWorkloads(b, 1)
	}
}
