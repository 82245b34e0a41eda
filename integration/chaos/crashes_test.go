//go:build chaos

package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// It is slower on Swarm, where a provider starts again at a new address. Drains then wait
// for the lease of the killed one, which on Nomad is dropped for having the same address.
func TestKilledProviderLosesNoWriteAndLeavesNothing(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	provider := cluster.StartProvider(t, installation)
	node, err := cluster.Second.Engine.Info(t.Context())
	must.OK(t, err)

	for _, delay := range []time.Duration{0, 30 * time.Millisecond, 300 * time.Millisecond, 700 * time.Millisecond, 1500 * time.Millisecond} {
		crash := func() {
			time.Sleep(delay)
			provider.Kill(t)
			provider.Start(t)
		}
		secret := provider.NewSecret(t, "first")
		fn := provider.Deploy(t, harness.Secrets(secret), cluster.On(cluster.Second), harness.Abrupt)
		crash()
		fn.WaitReplaced(t)

		// Once it reserves most of the node, the second update has to fall back.
		for _, version := range []string{"rolling", "fallback"} {
			fn.Update(t, harness.Version(version), harness.Requests(fmt.Sprint(node.MemTotal*55/100), ""))
			crash()
			if status := fn.WaitReplaced(t); status.Rollout.Strategy != version {
				t.Errorf("killed after %s, the %s rollout ends as %+v", delay, version, status.Rollout)
			}
			fn.WantVersion(t, version)
		}

		provider.Secret(t, http.MethodPut, secret, "second").Want(t, http.StatusAccepted)
		crash()
		fn.WaitReplaced(t)
		fn.WantSecret(t, secret, "second")

		fn.Delete(t)
		provider.Secret(t, http.MethodDelete, secret, "").Want(t, http.StatusAccepted)
		crash()
		fn.WaitContainers(t, 0)
	}
	cluster.WaitEmpty(t, installation)
}

func TestCrashingReplicaIsRestartedForEver(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.NewFunction(t, harness.Env("exit_code", "3"), cluster.On(cluster.Main))
	started := fn.Moments(t, cluster.Main, "start")
	fn.Create(t)
	time.Sleep(2 * time.Minute)
	starts := append(started(), time.Now())
	var longest time.Duration
	for i := 1; i < len(starts); i++ {
		longest = max(longest, starts[i].Sub(starts[i-1]))
	}
	t.Logf("%d starts in 2 minutes, at most %s apart", len(starts)-1, longest.Round(100*time.Millisecond))
	if len(starts) < 5 || longest > 30*time.Second {
		t.Errorf("it started at %v", starts)
	}
}

func TestReplicaThatStaysUnhealthyIsReplacedEachTime(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]string{"plain": cluster.Images.Plain, "healthcheck": cluster.Images.Healthcheck} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.DeployReady(t, harness.Image(image), harness.Replicas(2))
			load := fn.StartLoad(t, harness.LoadOptions{})
			// The last round comes after the platform's own grace for a start.
			for _, wait := range []time.Duration{0, 0, 65 * time.Second} {
				time.Sleep(wait)
				fn.Call(t, "/unhealthy").Want(t, http.StatusOK)
				sickened := time.Now()
				fn.WaitAvailable(t, 1)
				left := since(sickened)
				fn.WaitReplaced(t)
				t.Logf("left the count after %s, replaced after %s", left, since(sickened))
			}
			load.Stop().WantNoFailure(t)
		})
	}
}

func TestNinetySecondCallSurvivesAnUpdate(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Version("first"), harness.Abrupt)
	old := fn.ContainerIDs(t)[0]
	call := fn.StartCall(t, "/sleep?for=90s")
	fn.WaitInFlight(t, 1)
	fn.Update(t, harness.Version("second"))
	(<-call).Want(t, http.StatusOK, "first")
	if fn.WaitReplaced(t); slices.Contains(fn.ContainerIDs(t), old) {
		t.Error("the old replica still runs")
	}
}
