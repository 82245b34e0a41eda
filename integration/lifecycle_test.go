//go:build integration

package integration

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestDeployCallScaleUpdateRemove(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Version("1"))

	response, err := fn.Client.SDK.InvokeFunction(fn.Name, "", false, false, fn.Client.NewRequest(t, http.MethodPost, "/", nil))
	must.OK(t, err)
	defer response.Body.Close()
	if body, _ := io.ReadAll(response.Body); response.StatusCode != http.StatusOK || response.Header.Get(reply.VersionHeader) != "1" {
		t.Fatalf("the SDK's call got %d %q, want 200 from version 1", response.StatusCode, body)
	}

	fn.Scale(t, 3)
	fn.WaitAvailable(t, 3)
	old := fn.ContainerIDs(t)

	fn.Update(t, harness.Version("2"))
	if status := fn.WaitSettled(t); status.Replicas != 3 {
		t.Errorf("the update left %d replicas, want the 3 it found", status.Replicas)
	}
	fn.WaitWorkloads(t, 1)
	for _, container := range fn.WaitContainers(t, 3) {
		if slices.Contains(old, container.ID) || !slices.Contains(container.Config.Env, "version=2") {
			t.Errorf("container %s was not replaced", container.Name)
		}
	}

	fn.Scale(t, 1)
	fn.WaitContainers(t, 1)
	fn.WantVersion(t, "2")

	fn.Delete(t)
	fn.WaitWorkloads(t, 0)
	fn.WaitContainers(t, 0)
}

func TestDeletedNameCanBeDeployedAgainAtOnce(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Version("0"))
	for version := range 3 {
		fn.Delete(t)
		harness.Version(fmt.Sprint(version + 1))(&fn.Spec)
		fn.Create(t)
	}
	fn.WantVersion(t, "3")
	fn.WaitWorkloads(t, 1)
	fn.WaitContainers(t, 1)
}
