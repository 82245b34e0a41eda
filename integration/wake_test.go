//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

// asleep deploys a function of one replica straight at the provider, since the gateway cannot scale to zero.
func asleep(t *testing.T, client *harness.Client, options ...harness.Option) *harness.Function {
	t.Helper()
	fn := client.DeployReady(t, harness.Replicas(1), harness.Abrupt, harness.All(options...))
	fn.Scale(t, 0)
	fn.WaitAsleep(t)
	return fn
}

// Not parallel: it takes both cores.
func TestTenThousandCallsWakeAFunctionWithOneWrite(t *testing.T) {
	fn := asleep(t, cluster.Provider(t)).Via(cluster.Gateway)
	result := fn.StartLoad(t, harness.LoadOptions{Callers: 200, Each: 50, Pause: time.Nanosecond}).Wait().WantNoFailure(t)
	if handled := fn.Info(t, "/stats").Handled; result.Calls != 10_000 || handled != 10_000 {
		t.Errorf("%d calls were made and %d handled, want 10000 of each", result.Calls, handled)
	}
	if w := fn.Workloads(t); len(w) != 1 || w[0].Count != 1 || w[0].Previous != 0 {
		t.Errorf("the workloads are %+v, want one that went from 0 to 1 in its last write", w)
	}
}

func TestHoldIsBoundedInTimeAndNumber(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t), "hold_timeout=5s", "hold_limit=2")
	fn := provider.Deploy(t, harness.Env("exit_code", "3"))
	fn.WaitFailed(t, "exit code 3")
	held := []<-chan harness.Outcome{fn.StartCall(t, "/"), fn.StartCall(t, "/")}
	fn.WaitFor(t, "to hold two calls", func(s harness.Status) bool { return s.Held == 2 })

	answers := []harness.Reply{fn.Call(t, "/").Want(t, http.StatusServiceUnavailable, "2 calls are already waiting")}
	for _, call := range held {
		answers = append(answers, (<-call).Want(t, http.StatusServiceUnavailable, fn.Name+": no replica after 5s: exit code 3"))
	}
	for _, answer := range answers {
		if answer.Header.Get("Retry-After") == "" {
			t.Errorf("%s has no Retry-After", answer)
		}
	}
}

func TestWakeThroughAGatewayThatScalesFromZero(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t))
	gateway := cluster.StartGateway(t, provider.InnerURL(t), "scale_from_zero=true")
	fn := asleep(t, provider.Client, harness.Env("listen_delay", "1s")).Via(gateway.Client)
	fn.StartLoad(t, harness.LoadOptions{Callers: 20, Each: 3}).Wait().WantNoFailure(t)
}

func TestWakeLeavesNoFastHealthcheckRunning(t *testing.T) {
	t.Parallel()
	fn := asleep(t, cluster.Provider(t), harness.Image(cluster.Images.Healthcheck))
	fn.Call(t, "/").Want(t, http.StatusOK)
	awake := time.Now()
	harness.Consistently(t, 2500*time.Millisecond, "at most one check in the image's interval", func() error {
		checks := 0
		for _, check := range fn.Containers(t)[0].State.Health.Log {
			if check.Start.After(awake) {
				checks++
			}
		}
		// The engine may have timed one more before it saw the first pass.
		if checks > 2 {
			return fmt.Errorf("%d ran", checks)
		}
		return nil
	})
}

func TestChildThatListensLateFailsNoCall(t *testing.T) {
	t.Parallel()
	fn := asleep(t, cluster.Provider(t), harness.Image(cluster.Images.HTTPMode), harness.Env("child_delay", "3s"), harness.Scaling("max", "2"),
		harness.Scaling("target", "10000"))
	calls := fn.StartLoad(t, harness.LoadOptions{Each: 2}).Wait().WantNoFailure(t).Calls
	if handled := fn.Info(t, "/stats").Handled; handled != calls {
		t.Errorf("the handler saw %d requests for %d calls", handled, calls)
	}

	load := fn.StartLoad(t, harness.LoadOptions{})
	fn.Scale(t, 2)
	fn.WaitAvailable(t, 2)
	fn.Update(t, harness.Version("2"))
	fn.WaitReplaced(t)
	load.Stop().WantNoFailure(t)
}

func TestChildOnLoopbackServesOnceItListens(t *testing.T) {
	t.Parallel()
	loopback := harness.All(harness.Image(cluster.Images.HTTPMode), harness.Env("child_loopback", "true"), harness.Env("child_delay", "2s"))
	for name, option := range map[string]harness.Option{
		"plain":      harness.All(),
		"limited":    harness.Env("max_inflight", "1"),
		"ready path": harness.Annotation("com.openfaas.ready.http.path", "/ready"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fn := asleep(t, cluster.Provider(t), loopback, option)
			first := fn.Info(t, "/stats")
			late := time.Since(first.ListeningAt)
			t.Logf("answered %s after the child listened", late)
			// Wide enough for a busy machine: this tells a wait for the child from a wait for a timer.
			if late > 5*time.Second || first.Handled != 0 {
				t.Errorf("the first call was answered %s after the child listened, and the probes ran the handler %d times", late, first.Handled)
			}
		})
	}
}
