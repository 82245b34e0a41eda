//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

func wantSteady(t *testing.T, fn *harness.Function, replicas uint64, duration time.Duration) {
	t.Helper()
	harness.Consistently(t, duration, fmt.Sprint("a count of ", replicas), func() error {
		if count := fn.Status(t).Replicas; count != replicas {
			return fmt.Errorf("it is %d", count)
		}
		return nil
	})
}

func TestIdleFunctionSleepsButAnOpenStreamIsACall(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.Deploy(t, harness.Scaling("min", "0"), harness.Scaling("zero-duration", "1s"), harness.Abrupt)
	events := openEvents(t, fn)
	wantSteady(t, fn, 1, 4*time.Second)
	must.OK(t, events.Body.Close())
	fn.WaitAsleep(t)
	fn.Call(t, "/").Want(t, http.StatusOK)
}

func TestNoCallIsLostInTheRaceWithSleep(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.Deploy(t, harness.SleepsAfter("100ms"), harness.Abrupt)
	// Until then it keeps its replica, whatever the count.
	fn.WaitFor(t, "to be rolled out", func(s harness.Status) bool { return s.Rollout.State == report.Complete })
	replicas := map[string]bool{}
	for round := 0; round < 8 || round < 30 && len(replicas) < 2; round++ {
		replicas[fn.Info(t, "/").Hostname] = true
		// The next call comes a little later each time, from the decision to the stop.
		fn.WaitFor(t, "to be sent to sleep", func(s harness.Status) bool { return s.Replicas == 0 })
		time.Sleep(time.Duration(round*round) * 5 * time.Millisecond)
	}
	if len(replicas) < 2 {
		t.Errorf("only %v answered, so it never slept", replicas)
	}
}

func TestCountFollowsTheLoad(t *testing.T) {
	t.Parallel()
	policy := harness.All(harness.Scaling("max", "3"), harness.Scaling("down.window", "3s"), harness.Scaling("target-proportion", "1"), harness.Abrupt)
	t.Run("rps", func(t *testing.T) {
		t.Parallel()
		fn := cluster.Gateway.DeployReady(t, policy, harness.Scaling("target", "1"))
		load := fn.StartLoad(t, harness.LoadOptions{})
		fn.WaitAvailable(t, 3)
		wantSteady(t, fn, 3, 4*time.Second)
		load.Stop().WantNoFailure(t)
		fn.WaitContainers(t, 1)
	})
	t.Run("capacity", func(t *testing.T) {
		t.Parallel()
		fn := cluster.Gateway.DeployReady(t, policy, harness.Scaling("type", "capacity"), harness.Scaling("target", "2"))
		load := fn.StartLoad(t, harness.LoadOptions{Callers: 1, Pause: 200 * time.Millisecond})
		var streams []*http.Response
		for range 3 {
			streams = append(streams, openEvents(t, fn)) //nolint:bodyclose // closed below
		}
		fn.WaitAvailable(t, 2)
		for _, stream := range streams {
			must.OK(t, stream.Body.Close())
		}
		fn.WaitContainers(t, 1)
		load.Stop().WantNoFailure(t)
	})
}

func TestCountThatWasSetHoldsForTheWindowAlsoOverARestart(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t))
	fn := provider.Deploy(t, harness.Scaling("down.window", "10s"), harness.Abrupt)
	fn.Scale(t, 2)
	wantSteady(t, fn, 2, 5*time.Second)
	provider.Kill(t)
	provider.Start(t)
	wantSteady(t, fn, 2, 6*time.Second)
	fn.WaitFor(t, "to scale down", func(s harness.Status) bool { return s.Replicas == 1 })
}

func TestScalingLabelsThatMakeNoSenseAreRefused(t *testing.T) {
	t.Parallel()
	for want, option := range map[string]harness.Option{
		"rps, capacity":                     harness.Scaling("type", "gpu"),
		"is above":                          harness.All(harness.Scaling("min", "3"), harness.Scaling("max", "2")),
		"com.openfaas.scale.zero-duration?": harness.Scaling("zero_duration", "1m"),
	} {
		cluster.Gateway.DoJSON(t, http.MethodPost, "/system/functions", cluster.Gateway.NewFunction(t, option).Spec).Want(t, http.StatusBadRequest, want)
	}
}

func TestBacklogWaitsWithinMaxInflightAndSpreadsOverNewReplicas(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Env("max_inflight", "2"), harness.Abrupt,
		harness.Scaling("type", "capacity"), harness.Scaling("target", "2"), harness.Scaling("max", "2"))
	load := fn.StartLoad(t, harness.LoadOptions{Callers: 12, Route: "/sleep?for=300ms"})
	fn.WaitInFlight(t, 4)
	harness.Consistently(t, 2*time.Second, "at most 2 calls at each replica", func() error {
		if status := fn.Status(t); status.InFlight > 4 {
			return fmt.Errorf("%d are in flight", status.InFlight)
		}
		return nil
	})
	if result := load.Stop().WantNoFailure(t); len(result.ByReplica) != 2 {
		t.Errorf("the calls went to %v", result.ByReplica)
	}
}

func TestBacklogRaisesTheCountUnderTheDefaultScaling(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Env("max_inflight", "1"), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{Callers: 3, Route: "/sleep?for=1s"})
	fn.WaitInFlight(t, 3)
	load.Stop().WantNoFailure(t)
}
