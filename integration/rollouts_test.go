//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/openfaas/faas-provider/logs"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// rollOut updates the function under load, and shows watch each status until the rollout has ended.
func rollOut(t *testing.T, fn *harness.Function, watch func(harness.Status), options ...harness.Option) harness.Status {
	t.Helper()
	load := fn.StartLoad(t, harness.LoadOptions{Route: "/sleep?for=100ms"})
	fn.Update(t, options...)
	status := fn.WaitFor(t, "to end its rollout", func(status harness.Status) bool {
		watch(status)
		return status.Rollout.State != report.Progressing && status.AvailableReplicas == status.Replicas
	})
	fn.WaitWorkloads(t, 1)
	fn.WaitContainers(t, int(status.Replicas))
	load.Stop().WantNoFailure(t)
	return status
}

func atLeast(t *testing.T, available uint64) func(harness.Status) {
	return func(status harness.Status) {
		if status.AvailableReplicas < available {
			t.Fatalf("%d are available, and there should never be fewer than %d: %+v", status.AvailableReplicas, available, status.Progress)
		}
	}
}

func wantRollout(t *testing.T, status harness.Status, state report.RolloutState, strategy string, serving int, reason string) {
	t.Helper()
	if got := status.Rollout; got.State != state || got.Strategy != strategy || got.ServingRevision != serving || !strings.Contains(got.Reason, reason) {
		t.Errorf("the rollout is %+v, want %s by %s with revision %d serving and %q in the reason", got, state, strategy, serving, reason)
	}
}

func TestRollingReplaceFailsNoCallAndKeepsTheCount(t *testing.T) {
	t.Parallel()
	for name, image := range map[string]string{"plain": cluster.Images.Plain, "healthcheck": cluster.Images.Healthcheck} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.DeployReady(t, harness.Image(image), harness.Replicas(2), harness.Abrupt)
			status := rollOut(t, fn, atLeast(t, 2), harness.Version("2"), harness.Env("listen_delay", "3s"))
			wantRollout(t, status, report.Complete, "rolling", 2, "")
			if status.Revision != 2 || status.ObservedRevision != 2 || status.UpdatedReplicas != 2 || status.UnavailableReplicas != 0 {
				t.Errorf("the status is %+v", status.Progress)
			}
			fn.WantVersion(t, "2")
		})
	}
}

func TestSurgeLimitsTheExtraReplicas(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(3), harness.Abrupt, harness.Rollout("surge", "1"))
	status := rollOut(t, fn, func(status harness.Status) {
		if status.AvailableReplicas < 3 || status.AvailableReplicas > 4 {
			t.Fatalf("%d are available, want 3 or 4", status.AvailableReplicas)
		}
	}, harness.Version("2"), harness.Env("listen_delay", "1s"))
	wantRollout(t, status, report.Complete, "rolling", 2, "")

	harness.Label("com.openfaas.rollout.surge", "2")(&fn.Spec)
	fn.Client.DoJSON(t, http.MethodPut, "/system/functions", fn.Spec).Want(t, http.StatusBadRequest, "surge", "give one value")
}

func TestCallsFinishBeforeTheirReplicaStops(t *testing.T) {
	t.Parallel()
	changes := map[string]func(harness.T, *harness.Function){
		"update":     func(t harness.T, fn *harness.Function) { fn.Update(t, harness.Version("2")) },
		"scale down": func(t harness.T, fn *harness.Function) { fn.Scale(t, 1) },
		"delete":     func(t harness.T, fn *harness.Function) { fn.Delete(t) },
	}
	for name, change := range changes {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.Deploy(t, harness.Abrupt)
			fn.Scale(t, 2)
			fn.WaitSettled(t)
			old := fn.ContainerIDs(t)
			calls := []<-chan harness.Outcome{fn.StartCall(t, "/sleep?for=10s"), fn.StartCall(t, "/sleep?for=10s")}
			fn.WaitInFlight(t, 2)

			change(t, fn)
			for _, call := range calls {
				(<-call).Want(t, http.StatusOK)
			}
			harness.Eventually(t, harness.Patience, "a replica to stop", func() error {
				if now := fn.ContainerIDs(t); slices.Contains(now, old[0]) && slices.Contains(now, old[1]) {
					return fmt.Errorf("%.12q run", now)
				}
				return nil
			})
		})
	}
}

func TestDrainEndsAtTheFunctionsWriteTimeout(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Abrupt, harness.Env("write_timeout", "2s"))
	call := fn.StartCall(t, "/sleep?for=3m")
	fn.WaitInFlight(t, 1)
	fn.Delete(t)
	fn.WaitContainers(t, 0)
	(<-call).Want(t, http.StatusBadGateway)
}

func TestBadUpdateEndsByItselfAndTouchesNoReplica(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		spoil  harness.Option
		reason string
	}{
		"missing image": {harness.Image(cluster.Images.Plain + "-missing"), "plain-missing"},
		"crash":         {harness.Env("exit_code", "3"), "exit code 3"},
		"out of memory": {harness.All(harness.Limits("32Mi", ""), harness.Env("allocate_mb", "200")), "limit of 32 MiB"},
		"never ready":   {harness.All(harness.Env("never_ready", "true"), harness.Rollout("deadline", "6s")), "not ready after 6s"},
		"too large":     {harness.Requests("8000Gi", ""), "no node has 7.812 TiB free"},
		"no such node":  {harness.Constraints("zone=z"), "no node matches zone=z"},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Version("good"), harness.Abrupt)
			good, containers := fn.Spec, fn.ContainerIDs(t)
			rollOut(t, fn, atLeast(t, 1), harness.Version("bad"), c.spoil)
			wantRollout(t, fn.Status(t), report.Failed, "rolling", 1, c.reason)

			if name == "crash" && !slices.ContainsFunc(fn.Logs(t, ""), func(m logs.Message) bool { return strings.Contains(m.Text, "exiting with code 3") }) {
				t.Error("the failed revision's last output is not in the logs")
			}
			fn.Spec = good
			wantRollout(t, rollOut(t, fn, atLeast(t, 1)), report.Complete, "rolling", 3, "")
			fn.WantContainers(t, containers)
		})
	}
}

func TestFirstDeployReportsItsFailureAndKeepsTrying(t *testing.T) {
	t.Parallel()
	tag := harness.UniqueName(t) + ":late"
	fn := cluster.Gateway.Deploy(t, harness.Image(registry.Address+"/"+tag), harness.Abrupt)
	wantRollout(t, fn.WaitFailed(t, tag), report.Failed, "rolling", 0, "")
	harness.PushVersion(t, registry, tag, "late")
	fn.WaitSettled(t)
	fn.WantVersion(t, "late")
}

func TestLatestDeployAndScaleWin(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Abrupt, harness.Scaling("target", "10000"))
	load := fn.StartLoad(t, harness.LoadOptions{})
	fn.Update(t, harness.Version("hangs"), harness.Env("listen_delay", "1h"))
	fn.WaitContainers(t, 2)
	fn.Scale(t, 2)
	fn.WaitAvailable(t, 2)
	fn.Update(t, harness.Version("overtaken"), harness.Env("listen_delay", "0s"))
	fn.Update(t, harness.Version("last"))
	if status := fn.WaitReplaced(t); status.Replicas != 2 || status.Revision != 4 {
		t.Errorf("got %d replicas of revision %d, want 2 of 4", status.Replicas, status.Revision)
	}
	load.Stop().WantNoFailure(t)
	fn.WantVersion(t, "last")
}

func TestUpdateAtZeroProvesItselfAndSleepsAgain(t *testing.T) {
	t.Parallel()
	fn := cluster.Provider(t).DeployReady(t, harness.Abrupt)
	fn.Scale(t, 0)
	fn.WaitAsleep(t)
	fn.Update(t, harness.Version("2"))
	fn.WaitAsleep(t)
	wantRollout(t, fn.Status(t), report.Complete, "rolling", 2, "")

	fn.Update(t, harness.Version("3"), harness.Env("exit_code", "3"))
	fn.WaitFailed(t, "exit code 3")
	fn.WaitAsleep(t)
	fn.WantVersion(t, "2")
}

// The cases take turns, since each reserves most of one node.
func TestWhenThereIsNoRoomToSurge(t *testing.T) {
	t.Parallel()
	node, err := cluster.Second.Engine.Info(t.Context())
	must.OK(t, err)
	deploy := func(t *testing.T, replicas int, percent int64, options ...harness.Option) *harness.Function {
		return cluster.Gateway.DeployReady(t, cluster.On(cluster.Second), harness.Replicas(replicas), harness.Version("1"), harness.Abrupt,
			harness.Requests(fmt.Sprint(node.MemTotal*percent/100), ""), harness.All(options...))
	}

	t.Run("one replica", func(t *testing.T) {
		fn := deploy(t, 1, 55)
		wantRollout(t, rollOut(t, fn, atLeast(t, 0), harness.Version("2")), report.Complete, "fallback", 2, "")

		wantRollout(t, rollOut(t, fn, atLeast(t, 0), harness.Version("3"), harness.Env("exit_code", "3")), report.Failed, "fallback", 2, "exit code 3")
		fn.WantVersion(t, "2")

		containers := fn.ContainerIDs(t)
		status := rollOut(t, fn, atLeast(t, 1), harness.Env("exit_code", "0"), harness.Rollout("strategy", "rolling"), harness.Rollout("deadline", "3s"))
		wantRollout(t, status, report.Failed, "rolling", 2, "no node has")
		fn.WantContainers(t, containers)
	})
	t.Run("as few as will do", func(t *testing.T) {
		wantRollout(t, rollOut(t, deploy(t, 2, 34), atLeast(t, 1), harness.Version("2")), report.Complete, "fallback", 2, "")
	})
}

func TestRecreateNeverRunsBothRevisions(t *testing.T) {
	t.Parallel()
	// The old replicas take a while to exit, which a new one must wait for.
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(2), cluster.On(cluster.Main), harness.Rollout("strategy", "recreate"),
		harness.Env("healthcheck_interval", "2s"))
	started, exited := fn.Moments(t, cluster.Main, "start"), fn.Moments(t, cluster.Main, "die")
	wantRollout(t, rollOut(t, fn, atLeast(t, 0), harness.Version("2")), report.Complete, "recreate", 2, "")
	if starts, exits := started(), exited(); len(starts) != 2 || len(exits) != 2 || starts[0].Before(exits[1]) {
		t.Errorf("the old replicas exited at %v, and the new ones started at %v", exits, starts)
	}
}
