//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

func eventsOf(t *testing.T, fn *harness.Function) api.FunctionStatus {
	t.Helper()
	return harness.Decode[api.FunctionStatus](t, fn.Client.Get(t, fn.StatusPath()+"&events=1&replicas=1").Want(t, http.StatusOK))
}

// waitForEvent returns the first of a revision's events whose message holds the text.
func waitForEvent(t *testing.T, fn *harness.Function, revision int, text string) (found report.Event) {
	t.Helper()
	harness.Eventually(t, harness.Patience, "an event with "+text, func() error {
		list := eventsOf(t, fn).Events
		i := slices.IndexFunc(list, func(e report.Event) bool { return e.Revision == revision && strings.Contains(e.Message, text) })
		if i < 0 {
			return fmt.Errorf("there are %+v", list)
		}
		found = list[i]
		return nil
	})
	return found
}

// printedBy returns a command's output with single spaces, however it was wrapped.
func printedBy(t *testing.T, client *harness.Client, code int, args ...string) string {
	t.Helper()
	exit := harness.Run(t, client.Command(t, args...))
	if exit.Code != code {
		t.Errorf("%s: got %+v", args, exit)
	}
	return strings.Join(strings.Fields(exit.Stdout+exit.Stderr), " ")
}

func wantInOrder(t *testing.T, text string, parts ...string) {
	t.Helper()
	rest := text
	for _, part := range parts {
		var found bool
		if _, rest, found = strings.Cut(rest, part); !found {
			t.Errorf("%q is missing or out of order in: %s", part, text)
			return
		}
	}
}

func TestEventsExplainANightAfterEveryProviderRestarts(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	providers := []*harness.Provider{cluster.StartProvider(t, installation), cluster.StartProvider(t, installation)}
	const hidden = "a-value-that-no-event-holds"
	fn := providers[0].DeployReady(t, harness.Replicas(1), harness.Abrupt, harness.Limits("32Mi", ""), harness.Env("password", hidden))
	fn.WaitSettled(t)

	fn.Print(t, "about to crash\n")
	fn.Call(t, "/crash?code=7")
	waitForEvent(t, fn, 1, "exit code 7")
	fn.WaitAvailable(t, 1)
	fn.Call(t, "/allocate?mb=200")
	// Without the agent, Swarm knows only that it was killed.
	oom := map[string]string{harness.Swarm: "killed, perhaps at its memory limit of 32 MiB", harness.Nomad: "out of memory at the limit of 32 MiB"}[cluster.Orchestrator]
	waitForEvent(t, fn, 1, oom)
	fn.WaitAvailable(t, 1)
	if r := eventsOf(t, fn).ReplicaDetails; len(r) != 1 || r[0].Restarts != 2 || r[0].LastExit == nil || !strings.Contains(r[0].LastExit.Reason, oom) {
		t.Errorf("after two exits, the replicas are %+v", r)
	}

	fn.Update(t, harness.Env("exit_code", "3"))
	waitForEvent(t, fn, 2, "rollout failed")
	for _, p := range providers {
		p.Kill(t)
	}
	for _, p := range providers {
		p.Start(t)
	}

	if crash := waitForEvent(t, fn, 1, "exit code 7"); crash.Count != 1 || crash.Node == "" || *crash.ExitCode != 7 {
		t.Errorf("one crash, seen by two providers, is %+v", crash)
	}
	story := printedBy(t, providers[1].Client, 0, "events", fn.Name)
	wantInOrder(t, story, "deployed by admin", "rollout complete", "exit code 7", "| about to crash", oom,
		"2 deployed by admin", "exit code 3", "exiting with code 3 as asked", "rollout failed: exit code 3; rolled back to revision 1")
	if other := printedBy(t, providers[0].Client, 0, "events", fn.Name); other != story {
		t.Errorf("one provider tells\n%s\nand the other\n%s", other, story)
	}
	if stored, _ := json.Marshal(eventsOf(t, fn).Events); strings.Contains(string(stored), hidden) {
		t.Errorf("a variable's value is in %s", stored)
	}
	wantInOrder(t, printedBy(t, providers[1].Client, 0, "status", fn.Name), "RESTARTS", "last exit", oom, "rollout failed")
}

func TestAReplacedRevisionsLastOutputStays(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t))
	fn := provider.DeployReady(t, harness.Replicas(1), harness.Abrupt, harness.Version("good"))
	fn.WaitSettled(t)
	fn.Print(t, "said by the first\n")
	waitForLine(t, fn, "said by the first")
	// Swarm forgets a replica that was scaled away, long before its revision is replaced.
	fn.Scale(t, 0)
	fn.WaitAsleep(t)
	fn.Update(t, harness.Version("bad"))
	fn.WaitReplaced(t)
	fn.Print(t, "said by the second\n")
	waitForLine(t, fn, "said by the second")
	printedBy(t, provider.Client, 0, "rollout", "undo", fn.Name)
	fn.WaitReplaced(t)
	waitForEvent(t, fn, 3, "undone to revision 1")
	provider.Stop(t)
	provider.Start(t)

	for revision, want := range map[string]string{"1": "first", "2": "second"} {
		if got := printedBy(t, provider.Client, 0, "logs", fn.Name, "--revision", revision); strings.Count(got, "said by") != 1 || !strings.Contains(got, "said by the "+want) {
			t.Errorf("revision %s printed: %s", revision, got)
		}
	}
	if got := printedBy(t, provider.Client, 0, "logs", fn.Name, "--revision", "3"); strings.Contains(got, "said by") {
		t.Errorf("revision 3 printed: %s", got)
	}
	wantInOrder(t, printedBy(t, provider.Client, 0, "logs", fn.Name), "said by the first", "said by the second")
	wantInOrder(t, printedBy(t, provider.Client, 1, "logs", fn.Name, "--revision", "9"), "has no revision 9")
	provider.Get(t, "/system/logs?name=absent").Want(t, http.StatusNotFound)
}

func TestEventsAndLogsPassTheGateway(t *testing.T) {
	t.Parallel()
	gateway := cluster.Gateway
	fn := gateway.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	waitForEvent(t, fn, 1, "rollout complete")
	wantInOrder(t, printedBy(t, gateway, 0, "events", "--since", "10m"), fn.Name+": deployed by admin", fn.Name+": rollout complete")
	wantInOrder(t, printedBy(t, gateway, 0, "logs", fn.Name, "--revision", "1"), "listening on port")
	wantInOrder(t, printedBy(t, gateway, 1, "logs", fn.Name, "--revision", "9"), "has no revision 9")
	wantInOrder(t, printedBy(t, gateway, 1, "logs", "absent"), "function absent not found")
	if answer := gateway.Get(t, "/system/logs?name=absent"); !strings.Contains(string(answer.Body), "function absent not found") {
		t.Errorf("the logs of an unknown function are %s", answer)
	}
}
