//go:build integration

package integration

import (
	"net/http"
	"slices"
	"testing"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

func TestInstallationsLeaveEachOtherAlone(t *testing.T) {
	t.Parallel()
	ours := cluster.Gateway.DeployReady(t, harness.Version("ours"))
	before := ours.Info(t, "/")
	other := cluster.StartProvider(t, cluster.NewInstallation(t))

	other.Get(t, "/system/functions").Want(t, http.StatusOK, "[]")
	other.Get(t, ours.StatusPath()).Want(t, http.StatusNotFound)
	other.Get(t, ours.Path("/")).Want(t, http.StatusNotFound)
	other.DoJSON(t, http.MethodDelete, "/system/functions", types.DeleteFunctionRequest{FunctionName: ours.Name}).Want(t, http.StatusNotFound)

	theirs := other.DeployReady(t, harness.Name(ours.Name), harness.Version("theirs"))
	if got := []string{ours.Info(t, "/").Version, theirs.Info(t, "/").Version}; !slices.Equal(got, []string{"ours", "theirs"}) {
		t.Errorf("the two functions of one name answered %q", got)
	}
	theirs.Delete(t)
	theirs.WaitWorkloads(t, 0)
	ours.WaitContainers(t, 1)
	if after := ours.Info(t, "/"); !after.ListeningAt.Equal(before.ListeningAt) {
		t.Errorf("our replica was %+v and is now %+v", before, after)
	}
}

func TestRestartedProviderTakesEverythingUp(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	first := cluster.StartProvider(t, installation)
	fn := first.DeployReady(t, harness.Replicas(2), harness.Version("1"))
	containers := fn.ContainerIDs(t)
	first.Kill(t)

	second := cluster.StartProvider(t, installation)
	fn = fn.Via(second.Client)
	if entry, _ := fn.Listed(t); entry.Replicas != 2 || entry.EnvVars["version"] != "1" {
		t.Errorf("the new provider lists %+v", entry)
	}
	fn.Call(t, "/").Want(t, http.StatusOK)
	fn.WaitAvailable(t, 2)
	fn.WantContainers(t, containers)

	fn.Delete(t)
	fn.WaitWorkloads(t, 0)
	if code := second.Stop(t); code != 0 {
		t.Errorf("SIGTERM ended the provider with code %d", code)
	}
}

func TestBasicAuthCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	open := cluster.StartProvider(t, cluster.NewInstallation(t), "basic_auth=false", "secret_mount_path=/missing")
	request := open.NewRequest(t, http.MethodGet, "/system/functions", nil)
	request.Header.Del("Authorization")
	open.Send(t, request).Want(t, http.StatusOK, "[]")
}
