//go:build integration

package integration

import (
	"bytes"
	"errors"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// formatOneCommit is the first release, which wrote every record in format 1.
const formatOneCommit = "30c340d"

func buildRelease(t *testing.T, commit string) string {
	build := exec.CommandContext(t.Context(), "bash", "-eo", "pipefail", "-c",
		`git -C "$0" archive "$1" | tar -x; CGO_ENABLED=0 go build -trimpath -ldflags '-s -w' ./cmd/faas-caravan`, cluster.Root, commit)
	build.Dir = t.TempDir()
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("build %s, which needs the repository's history: %v\n%s", commit, err, output)
	}
	return string(must.Value(os.ReadFile(filepath.Join(build.Dir, "faas-caravan"))))
}

// described is all that the API says of a function that does not depend on which provider answers.
func described(t *testing.T, fn *harness.Function) api.FunctionStatus {
	status := harness.Decode[api.FunctionStatus](t, fn.Client.Get(t, fn.StatusPath()+"&history=1"))
	status.InvocationCount, status.InFlight, status.RecentCalls = 0, 0, nil
	return status
}

func storedFormat(t *testing.T, driver orchestrators.Driver, fn *harness.Function) string {
	key := "function-" + record.Handle(spec.ID{Name: fn.Name, Namespace: fn.Namespace})
	format, _, _ := bytes.Cut(must.Value(driver.GetRecord(t.Context(), orchestrators.RecordKey(key))).Data, []byte("\n"))
	return string(format)
}

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	// Before it turns parallel: the compiler takes both cores.
	binary := buildRelease(t, formatOneCommit)
	t.Parallel()
	installation := cluster.NewInstallation(t)
	driver := cluster.Driver(t, installation)
	old := providerWithLogin(t, installation, testimage.Private().Password)
	old.WriteFile(t, "/faas-caravan", binary)
	old.Start(t)

	old.DoJSON(t, http.MethodPost, "/system/namespace/", types.FunctionNamespace{Name: "team", Labels: map[string]string{"a": "b"}}).Want(t, http.StatusAccepted)
	secret := old.NewSecret(t, "stored by the first release")
	private := harness.PushVersion(t, testimage.Private(), harness.UniqueName(t)+":1", "private")
	busy := old.Deploy(t, harness.DefaultWindow, harness.Replicas(2), harness.Secrets(secret), harness.Limits("64Mi", "500m"), harness.Annotation("topic", "a"), harness.Abrupt)
	failed := old.Deploy(t, harness.DefaultWindow, harness.Namespace("team"), harness.Image(private), harness.Replicas(1), harness.Abrupt)
	sleeping := old.Deploy(t, harness.DefaultWindow, harness.Secrets(secret), cluster.On(cluster.Second), harness.Abrupt)
	functions := []*harness.Function{busy, failed, sleeping}
	for _, fn := range functions {
		fn.WaitSettled(t)
	}
	failed.Update(t, harness.Constraints("zone=z"))
	sleeping.Scale(t, 0)
	failed.WaitFailed(t, "zone=z")
	failed.WaitWorkloads(t, 1)
	sleeping.WaitAsleep(t)
	busyContainers, failedContainers := busy.ContainerIDs(t), failed.ContainerIDs(t)

	slow := harness.LoadOptions{Route: "/sleep?for=300ms", Callers: 2}
	oldLoad := busy.StartLoad(t, slow)
	current := providerWithLogin(t, installation, testimage.Private().Password)
	current.Start(t)
	currentLoad := busy.Via(current.Client).StartLoad(t, slow)

	for _, fn := range functions {
		fn.Via(current.Client).WaitAvailable(t, fn.Status(t).AvailableReplicas)
		if diff := cmp.Diff(described(t, fn), described(t, fn.Via(current.Client)), cmpopts.IgnoreFields(api.Revision{}, "Served")); diff != "" {
			t.Errorf("%s reads differently after the upgrade:\n%s", fn.Name, diff)
		}
	}
	for _, path := range []string{"/system/namespace/team", "/system/namespaces", "/system/secrets"} {
		current.Get(t, path).Want(t, http.StatusOK, string(old.Get(t, path).Body))
	}
	sleeping.Via(current.Client).WantSecret(t, secret, "stored by the first release")
	busy.WantContainers(t, busyContainers)

	// While both run, a deploy at either drains the calls of both, and stays readable to both.
	for version, at := range map[string]*harness.Client{"through the old": old.Client, "through the new": current.Client} {
		busy.Via(at).Update(t, harness.Version(version))
		busy.Via(at).WaitReplaced(t)
		busy.WantVersion(t, version)
	}
	foreign := current.NewFunction(t, harness.DefaultWindow, harness.Image(must.Value(registry.Push(t.Context(), harness.UniqueName(t)+":1", testimage.Variant{Arch: "s390x"})).Tag))
	current.DoJSON(t, http.MethodPost, "/system/functions", foreign.Spec).Want(t, http.StatusServiceUnavailable, "reads only format 1")
	harness.Rollout("steps", "10%:1m")(&foreign.Spec)
	harness.Image(cluster.Images.Plain)(&foreign.Spec)
	current.DoJSON(t, http.MethodPost, "/system/functions", foreign.Spec).Want(t, http.StatusServiceUnavailable, "Steps", "reads only format 1")
	current.DoJSON(t, http.MethodPost, "/system/functions", current.NewFunction(t, harness.DefaultWindow, needsToken).Spec).Want(t, http.StatusServiceUnavailable, "format 3")
	current.Do(t, http.MethodPost, "/system/tokens", `{"name":"early","role":"view"}`).Want(t, http.StatusServiceUnavailable, "does not know tokens")
	oldLoad.Stop().WantNoFailure(t)
	if code := old.Stop(t); code != 0 || storedFormat(t, driver, busy) != "1" {
		t.Errorf("it exited with code %d, and the record has format %s", code, storedFormat(t, driver, busy))
	}

	// The first release can still start again, until a deploy without it.
	old.Start(t)
	busy.WaitSettled(t)
	old.Stop(t)
	harness.Eventually(t, harness.Patience, "the newer format to be allowed", func() error {
		if reply := current.DoJSON(t, http.MethodPost, "/system/functions", foreign.Spec); reply.Status != http.StatusAccepted {
			return errors.New(reply.String())
		}
		return nil
	})
	busy = busy.Via(current.Client)
	busy.Update(t, harness.Version("alone"))
	busy.WaitReplaced(t)
	currentLoad.Stop().WantNoFailure(t)
	failed.WantContainers(t, failedContainers)
	if format := storedFormat(t, driver, busy); format != "3" {
		t.Errorf("with the first release gone, a deploy is stored in format %s", format)
	}
}

func TestDamagedProvidersRecordHeals(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	driver := cluster.Driver(t, installation)
	damage := func() {
		harness.Eventually(t, harness.Patience, "the record to be damaged", func() error {
			stored, _ := driver.GetRecord(t.Context(), orchestrators.MembersRecord)
			_, err := driver.PutRecord(t.Context(), orchestrators.Record{Key: orchestrators.MembersRecord, Version: stored.Version, Data: []byte("1\nnot gzip")})
			return err
		})
	}
	damage()
	first, second := cluster.StartProvider(t, installation), cluster.StartProvider(t, installation)
	// A window of its own needs format 2, which is refused until every provider has had time to join again.
	fn := first.DeployReady(t, harness.Replicas(1), harness.Abrupt, harness.DefaultWindow)
	called := fn.Via(second.Client)
	call := called.StartCall(t, "/sleep?for=8s")
	called.WaitInFlight(t, 1)

	damage()
	fn.Update(t, harness.Version("2"))
	(<-call).Want(t, http.StatusOK)
	fn.WaitReplaced(t)
	if members := must.Value(record.Decode[record.Providers](must.Value(driver.GetRecord(t.Context(), orchestrators.MembersRecord)).Data)).Members; len(members) != 2 {
		t.Errorf("the record lists %+v", members)
	}
}
