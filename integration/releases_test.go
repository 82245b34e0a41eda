//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const flaky = "/flaky?for=0s"

func failing(percent int) harness.Option { return harness.Env("fail_percent", fmt.Sprint(percent)) }

func wantFewFailures(t *testing.T, loads ...*harness.Load) {
	t.Helper()
	calls, failed := 0, 0
	for _, load := range loads {
		result := load.Stop()
		calls, failed = calls+result.Calls, failed+result.Failed
	}
	if t.Logf("%d of %d calls failed", failed, calls); failed == 0 || failed > 20 {
		t.Error("want 1 to 20")
	}
}

func TestRevisionThatFailsItsCallsIsRolledBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		spoil  harness.Option
		status int
		load   harness.LoadOptions
	}{
		"ten calls a second": {failing(100), 500, harness.LoadOptions{Route: flaky, Callers: 1, Pause: 100 * time.Millisecond}},
		"broken replies":     {harness.All(failing(100), harness.Env("break_replies", "true")), 502, harness.LoadOptions{Route: flaky}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Provider(t).DeployReady(t, harness.Replicas(1), harness.Abrupt)
			containers, load := fn.ContainerIDs(t), fn.StartLoad(t, c.load)
			fn.Update(t, harness.DefaultWindow, c.spoil)
			output := harness.Run(t, cluster.Gateway.Command(t, "rollout", "status", fn.Name))
			reason := regexp.MustCompile(fmt.Sprintf(`revision 2 answered (\d+) of \d+ calls with %d; revision 1, 0 of \d+; revision 1 is serving`, c.status))
			if output.Code != 1 || !reason.MatchString(output.Stderr) || !strings.Contains(output.Stderr, "listening on port") {
				t.Errorf("rollout status gave %+v", output)
			}
			fn.WaitWorkloads(t, 1)
			fn.WaitContainers(t, 1)
			wantFewFailures(t, load)
			fn.WantContainers(t, containers)
			if recent := fn.Status(t).RecentCalls; len(recent) != 2 || recent[0].Errors != 0 || recent[1].Errors != recent[1].Calls {
				t.Errorf("the recent calls are %+v", recent)
			}
		})
	}
}

func TestThreeProvidersTogetherFailFewCalls(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	fn := cluster.StartProvider(t, installation).DeployReady(t, harness.Replicas(2), harness.Abrupt)
	options := harness.LoadOptions{Route: flaky, Callers: 8, Pause: 20 * time.Millisecond}
	loads := []*harness.Load{fn.StartLoad(t, options)}
	for range 2 {
		loads = append(loads, fn.Via(cluster.StartProvider(t, installation).Client).StartLoad(t, options))
	}
	fn.Update(t, harness.DefaultWindow, failing(100))
	fn.WaitFailed(t, "calls with 500")
	fn.WaitWorkloads(t, 1)
	wantFewFailures(t, loads...)
}

func TestRollbackAfterRecreateHoldsTheCalls(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Rollout("strategy", "recreate"), harness.Version("1"), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{Route: flaky})
	fn.WaitFor(t, "to have served some calls", func(s harness.Status) bool { return s.InvocationCount > 30 })
	fn.Update(t, harness.DefaultWindow, failing(100))
	fn.WaitFailed(t, "calls with 500")
	fn.WantVersion(t, "1")
	wantFewFailures(t, load)
}

func TestRevisionThatExitsInTheWindowFails(t *testing.T) {
	t.Parallel()
	exits := harness.All(harness.DefaultWindow, harness.Env("exit_after", "3s"))
	first, fn := cluster.Gateway.Deploy(t, exits, harness.Abrupt), cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	fn.Update(t, exits)
	wantRollout(t, fn.WaitFailed(t, "exit code 4"), report.Failed, "rolling", 1, "")
	wantRollout(t, first.WaitFailed(t, "exit code 4"), report.Failed, "rolling", 0, "")
}

func TestErrorsThatAreNotTheNewRevisionsBlameItForNothing(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), failing(100), harness.Rollout("observe", "3s"), harness.Abrupt)
	if verdict := rollOutQuietly(t, fn, harness.Version("unseen")).Rollout.Verdict; !strings.Contains(verdict, "no call was seen") {
		t.Errorf("with no calls the verdict is %q", verdict)
	}
	fn.StartLoad(t, harness.LoadOptions{Route: flaky})
	fn.StartLoad(t, harness.LoadOptions{Route: "/echo?status=404", Callers: 1})
	if verdict := rollOutQuietly(t, fn, failing(0)).Rollout.Verdict; !strings.HasPrefix(verdict, "revision 3 failed 0 of") {
		t.Errorf("the verdict on a fix is %q", verdict)
	}
}

func rollOutQuietly(t *testing.T, fn *harness.Function, change harness.Option) harness.Status {
	t.Helper()
	fn.Update(t, change)
	return fn.WaitSettled(t)
}

func TestLoneCallerSeesTheNewRevisionWhileTheOldOneStays(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	fn.Update(t, harness.Version("2"), harness.Rollout("observe", "1h"))
	fn.WaitAvailable(t, 2)
	for range 10 {
		fn.WantVersion(t, "2")
	}
	fn.WaitContainers(t, 2)
	// Any provider may be the one that acts on the next deploy, so each must have heard of these calls.
	for _, provider := range shippedProviders() {
		fn.Via(provider).WaitFor(t, "to know of the calls", func(s harness.Status) bool {
			fn.WantVersion(t, "2")
			return slices.ContainsFunc(s.RecentCalls, func(r report.RevisionCalls) bool { return r.Revision == 2 && r.Calls >= 20 })
		})
	}

	// A bad deploy in that window goes back to it.
	load := fn.StartLoad(t, harness.LoadOptions{})
	fn.Update(t, harness.Env("exit_code", "3"))
	wantRollout(t, fn.WaitFailed(t, "exit code 3"), report.Failed, "rolling", 2, "")
	load.Stop().WantNoFailure(t)
}

func waitStep(t *testing.T, fn *harness.Function, step int) {
	t.Helper()
	fn.WaitFor(t, fmt.Sprint("to be in step ", step), func(s harness.Status) bool {
		return s.Rollout.Stage != nil && s.Rollout.Stage.Step == step && strings.HasPrefix(s.Rollout.Reason, "step")
	})
}

// shareOfNew sends 400 calls, and returns how many in a hundred the version "new" answered.
func shareOfNew(t *testing.T, fn *harness.Function) int {
	return fn.StartLoad(t, harness.LoadOptions{Each: 100, Pause: time.Millisecond}).Wait().WantNoFailure(t).ByVersion["new"] / 4
}

func TestCanaryStepsThroughTheGateway(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(3), harness.Abrupt)
	// A provider that gets no calls hears of the other's only twice a second, and may be the one to give the verdict.
	fn.Update(t, harness.Version("new"), harness.Rollout("steps", "0%:manual, 20% : Manual, 60%:1s"), harness.Rollout("observe", "2s"))
	waitStep(t, fn, 1)
	trial := fn.Client.NewRequest(t, http.MethodGet, fn.Path("/"), nil)
	trial.Header.Set("X-Caravan-Revision", "newest")
	if share, tried := shareOfNew(t, fn), fn.Client.Send(t, trial).Header.Get(reply.VersionHeader); share != 0 || tried != "new" {
		t.Errorf("at 0%% the new revision had %d%% of the calls, and the header reached %q", share, tried)
	}

	wantCommand(t, "rollout promote "+fn.Name, 0, "revision 2 moves on")
	waitStep(t, fn, 2)
	// Six standard deviations either way. By replicas it would be a quarter, which the 0% step has ruled out.
	if share := shareOfNew(t, fn); share < 8 || share > 32 || fn.Status(t).UpdatedReplicas != 1 {
		t.Errorf("at 20%% it had %d%% of the calls, with %+v", share, fn.Status(t).Progress)
	}
	wantCommand(t, "rollout status --timeout 1s "+fn.Name, 1, "step 2 of 3, with 20% of calls", "RECENT CALLS", "P99")

	load := fn.StartLoad(t, harness.LoadOptions{})
	wantCommand(t, "rollout promote "+fn.Name, 0)
	wantCommand(t, "rollout status "+fn.Name, 0, "revision 2 is rolled out", "revision 2 failed 0 of")
	wantCommand(t, "rollout abort "+fn.Name, 1, "use rollout undo")
	fn.Update(t, harness.Version("aborted"))
	waitStep(t, fn, 1)
	wantCommand(t, "rollout abort "+fn.Name, 0, "revision 3 is given up")
	wantRollout(t, fn.WaitFailed(t, "aborted"), report.Failed, "rolling", 2, "")
	fn.WaitWorkloads(t, 1)
	load.Stop().WantNoFailure(t)
}

func TestStepOutlivesItsProviderAndKeepsItsLimit(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t))
	fn := provider.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	fn.Update(t, harness.Version("new"), harness.Rollout("steps", "50%:manual"), harness.Rollout("max-p99", "2s"))
	waitStep(t, fn, 1)
	provider.Kill(t)
	provider.Start(t)
	waitStep(t, fn, 1)
	if share := shareOfNew(t, fn); share < 35 || share > 65 {
		t.Errorf("at 50%% the new revision had %d%% of the calls", share)
	}
	fn.StartLoad(t, harness.LoadOptions{Route: "/sleep?for=2100ms", Callers: 40})
	fn.WaitFailed(t, "took longer than max-p99 of 2s")
}

func TestChangedSecretIsObserved(t *testing.T) {
	t.Parallel()
	secret := cluster.Gateway.NewSecret(t, "0")
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Secrets(secret), harness.Rollout("observe", "4s"),
		harness.Env("fail_percent_file", "/var/openfaas/secrets/"+secret), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{Route: flaky})
	cluster.Gateway.Secret(t, http.MethodPut, secret, "100").Want(t, http.StatusAccepted)
	fn.WaitFailed(t, "keep the old secret values")
	fn.WaitWorkloads(t, 1)
	wantFewFailures(t, load)
	fn.WantSecret(t, secret, "0")
}

func TestBrokenReplicaLeavesTheRotationAndIsReplaced(t *testing.T) {
	t.Parallel()
	fn := cluster.Provider(t).DeployReady(t, harness.Replicas(4), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{Route: "/flaky?for=50ms", Callers: 8, Pause: time.Millisecond})
	fn.WaitFor(t, "to be warm", func(s harness.Status) bool { return s.InvocationCount > 200 })
	broken := fn.Info(t, "/spoil").Hostname
	harness.Eventually(t, harness.Patience, "a replica to be out of rotation", func() error {
		status := harness.Decode[api.FunctionStatus](t, fn.Client.Get(t, fn.StatusPath()+"&replicas=1"))
		if status.AvailableReplicas != 3 || !slices.ContainsFunc(status.ReplicaDetails, func(r report.Replica) bool { return strings.Contains(r.Reason, "out of rotation") }) {
			return fmt.Errorf("%+v", status.ReplicaDetails)
		}
		return nil
	})
	fn.WaitFor(t, "to replace it", func(harness.Status) bool {
		return !slices.ContainsFunc(fn.Containers(t), func(c harness.Container) bool { return c.Config.Hostname == broken })
	})
	result := load.Stop()
	if t.Logf("%d of %d calls failed", result.Failed, result.Calls); result.Failed*50 >= result.Calls {
		t.Error("want under 2%")
	}
}
