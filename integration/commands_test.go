//go:build integration

package integration

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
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
	wantCommand(t, "rollout status "+fn.Name, 1, "exit code 3", "revision 2 is serving", "exiting with code 3 as asked")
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

func TestRolloutStatusKeepsToItsRevision(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	fn.Update(t, harness.Env("never_ready", "true"))

	var stderr strings.Builder
	waiting := cluster.Gateway.Command(t, "rollout", "status", fn.Name)
	waiting.Stderr = &stderr
	stdout := bufio.NewReader(must.Value(waiting.StdoutPipe()))
	must.OK(t, waiting.Start())
	_, err := stdout.ReadString('\n')
	must.OK(t, err)
	fn.Update(t, harness.Env("never_ready", "false"))
	if err := waiting.Wait(); waiting.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "revision 2 was replaced by revision 3 before it served") {
		t.Errorf("the wait for revision 2 ended with %v and %q", err, &stderr)
	}
	wantCommand(t, "rollout status "+fn.Name, 0, "revision 3 is rolled out, 1 of 1 available")

	fn.Update(t, harness.Env("exit_code", "3"))
	wantCommand(t, "rollout status "+fn.Name, 1, "revision 4 failed")
	fn.Update(t, harness.Env("exit_code", "0"))
	wantCommand(t, "rollout status "+fn.Name, 0, "revision 5 is rolled out")
	wantCommand(t, "rollout status --revision 4 "+fn.Name, 1, "revision 4 failed", "exiting with code 3 as asked")
	wantCommand(t, "rollout status --revision 3 "+fn.Name, 0, "revision 3 served")
}

func TestRolloutStatusOfAStackFile(t *testing.T) {
	t.Parallel()
	good, bad := cluster.Gateway.Deploy(t, harness.Abrupt), cluster.Gateway.Deploy(t, harness.Env("exit_code", "3"), harness.Abrupt)
	stack := filepath.Join(t.TempDir(), "stack.yaml")
	must.OK(t, os.WriteFile(stack, fmt.Appendf(nil, "functions:\n  %s: {}\n  %s: {}\n", good.Name, bad.Name), 0o600))
	wantCommand(t, "rollout status -f "+stack, 1, good.Name+": revision 1 is rolled out", bad.Name+": revision 1 failed", "exiting with code 3 as asked")

	bad.Update(t, harness.Env("exit_code", "0"))
	wantCommand(t, "rollout status -f "+stack, 0, good.Name+": revision 1 is rolled out", bad.Name+": revision 2 is rolled out")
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

	if cluster.Orchestrator == harness.Swarm && cluster.Standalone {
		return // every node is a manager
	}
	unfit := cluster.Gateway.Command(t, "doctor", "--orchestrator", cluster.Orchestrator)
	unfit.Env = append(unfit.Env, "DOCKER_HOST="+cluster.Second.EngineURL, "NOMAD_TOKEN=")
	if exit := harness.Run(t, unfit); exit.Code != 1 || !strings.Contains(exit.Stdout, "fix: ") {
		t.Errorf("on a worker, or with no token, it ends with %+v", exit)
	}
}
