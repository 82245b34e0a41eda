//go:build integration

package integration

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func wantCommand(t *testing.T, line string, code int, texts ...string) string {
	t.Helper()
	exit := harness.Run(t, cluster.Gateway.Command(t, strings.Fields(line)...))
	output := exit.Stdout + exit.Stderr
	if exit.Code != code || strings.Contains(output, "\x1b") || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(output, text) }) {
		t.Errorf("%s: exit code %d and\n%s\nwant %d and plain text with %q", line, exit.Code, output, code, texts)
	}
	return exit.Stdout
}

func TestRolloutAndStatusCommands(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Version("one"), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{})

	fn.Update(t, harness.Version("two"))
	wantCommand(t, "rollout status "+fn.Name, 0, "revision 2 is rolled out")
	fn.Update(t, harness.Env("exit_code", "3"))
	wantCommand(t, "rollout status "+fn.Name, 1, "exit code 3", "revision 2 is serving")
	wantCommand(t, "rollout history "+fn.Name, 0, "env version: one -> two", "failure: exit code 3")

	wantCommand(t, "rollout undo --to 1 "+fn.Name, 0, "revision 1")
	wantCommand(t, "rollout status "+fn.Name, 0, "revision 4 is rolled out")
	fn.WaitReplaced(t)
	fn.WantVersion(t, "one")
	load.Stop().WantNoFailure(t)

	wantCommand(t, "status", 0, fn.Name, "1/1")
	wantCommand(t, "status "+fn.Name, 0, fn.Containers(t)[0].Node.Name, "available")
	var status harness.Status
	if err := json.Unmarshal([]byte(wantCommand(t, "status --json "+fn.Name, 0)), &status); err != nil || status.Revision != 4 {
		t.Errorf("status --json gave %+v (error: %v)", status, err)
	}
	wantCommand(t, "status no-such-function", 1, "not found")
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	var findings []orchestrators.Finding
	must.OK(t, json.Unmarshal([]byte(wantCommand(t, "doctor --json --orchestrator "+cluster.Orchestrator, 0)), &findings))
	checks := map[string][]string{
		harness.Swarm: {"engine", "manager", "network", "addresses"},
		harness.Nomad: {"connection", "versions", "ACL capabilities", "Docker driver", "image clean-up", "memory oversubscription"},
	}
	for _, check := range checks[cluster.Orchestrator] {
		if !slices.ContainsFunc(findings, func(f orchestrators.Finding) bool { return f.Check == check }) {
			t.Errorf("there is no finding on %q in %+v", check, findings)
		}
	}

	unfit := cluster.Gateway.Command(t, "doctor", "--orchestrator", cluster.Orchestrator)
	unfit.Env = append(unfit.Env, "DOCKER_HOST="+cluster.Second.EngineURL, "NOMAD_TOKEN=")
	if exit := harness.Run(t, unfit); exit.Code != 1 || !strings.Contains(exit.Stdout, "fix: ") {
		t.Errorf("on a worker, or with no token, it ends with %+v", exit)
	}
}
