//go:build integration

package integration

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// lookUpCall is empty for a call that is not in the queue yet.
func lookUpCall(t *testing.T, client *harness.Client, id string) report.Call {
	t.Helper()
	answer := client.Get(t, "/system/function/_async?id="+id)
	if answer.Status == http.StatusNotFound {
		return report.Call{}
	}
	return harness.Decode[report.Call](t, answer.Want(t, http.StatusOK))
}

func TestAsyncCommands(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Abrupt, harness.Annotation("com.openfaas.async.concurrency", "1"),
		harness.Annotation("com.openfaas.retry.attempts", "2"), harness.Annotation("com.openfaas.retry.min_wait", "0s"))
	waitState := func(id string, state report.CallState) {
		t.Helper()
		fn.WaitFor(t, id+" is "+string(state), func(harness.Status) bool { return lookUpCall(t, fn.Client, id).State == state })
	}
	failed := fn.Submit(t, "/echo?status=503", "a secret\x1b[2J", "")
	waitState(failed, report.CallFailed)
	running := fn.Submit(t, "/sleep?for=50s", "", "")
	waitState(running, report.CallRunning)
	waiting := fn.Submit(t, "/echo", "", "")
	fn.WaitFor(t, "all three are counted", func(s harness.Status) bool { return s.Async.Waiting+s.Async.Running+s.Async.Failed == 3 })

	wantCommand(t, "status", 0, "WAITING", "OLDEST")
	wantCommand(t, "status "+fn.Name, 0, "1 waiting, 1 running", "1 failed; oldest")
	for _, text := range []string{
		wantCommand(t, "async list "+fn.Name, 0, failed+"  failed", running+"  running", waiting+"  waiting", "503"),
		wantCommand(t, "async show "+failed, 0, fn.Name, "failed", "503"),
	} {
		t.Log("\n" + text)
		if strings.Contains(text, "a secret") || slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return len(line) > 80 }) {
			t.Error("that is too wide, or shows the body")
		}
	}
	wantCommand(t, "async show --content "+failed, 0, "/echo?status=503", `a secret\x1b[2J`)
	if exit := harness.Run(t, cluster.Provider(t).Command(t, "async", "list", fn.Name, "--state", "failed", "-q")); exit.Stdout != failed+"\n" {
		t.Errorf("at the provider: %+v", exit)
	}

	wantCommand(t, "async retry "+running, 1, running)
	wantCommand(t, "async show no-such-call", 1, "no-such-call")
	wantCommand(t, "async cancel "+waiting+" "+running, 0, waiting+": cancelled", running+": cancelled")
	waitState(running, report.CallCancelled)
	before := fn.Info(t, "/stats").Handled
	wantCommand(t, "async retry "+failed, 0, "queued again")
	fn.WaitFor(t, "it has had its attempts again", func(harness.Status) bool { return fn.Info(t, "/stats").Handled >= before+2 })
	waitState(failed, report.CallFailed)
	var call report.Call
	if err := json.Unmarshal([]byte(wantCommand(t, "async show --json "+waiting, 0)), &call); err != nil || call.State != report.CallCancelled || len(call.Attempts) > 0 {
		t.Errorf("the cancelled call: %+v (error: %v)", call, err)
	}
}
