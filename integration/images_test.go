//go:build integration

package integration

import (
	"net/http"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/image"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

var registry = testimage.Open()

func TestOnlyADeployOfChangedCodeRollsOut(t *testing.T) {
	t.Parallel()
	tag := harness.UniqueName(t) + ":latest"
	fn := cluster.Provider(t).DeployReady(t, harness.Image(harness.PushVersion(t, registry, tag, "1")), harness.Abrupt)
	containers := fn.ContainerIDs(t)
	fn.Update(t)
	if status := fn.Status(t); status.Revision != 1 || !strings.Contains(status.PinnedImage, "@sha256:") {
		t.Errorf("after a deploy that changes nothing the status is %+v", status.Progress)
	}
	fn.WantContainers(t, containers)

	harness.PushVersion(t, registry, tag, "2")
	fn.Scale(t, 0)
	fn.WaitAsleep(t)
	fn.WantVersion(t, "1")

	fn.Update(t)
	fn.WaitSettled(t)
	fn.WantVersion(t, "2")
}

func TestImageThatIsOnlyOnTheNodesRunsByItsTag(t *testing.T) {
	t.Parallel()
	holder := cluster.Gateway.DeployReady(t, cluster.On(cluster.Main), harness.Abrupt)
	local := registry.Address + "/" + harness.UniqueName(t) + ":local"
	must.OK(t, cluster.Main.Engine.ImageTag(t.Context(), holder.Containers(t)[0].Image, local))

	fn := cluster.Gateway.DeployReady(t, cluster.On(cluster.Main), harness.Image(local), harness.Abrupt)
	containers := fn.ContainerIDs(t)
	fn.Update(t)
	status := fn.WaitReplaced(t)
	if status.PinnedImage != "" || !strings.Contains(status.ImageNote, "not found") || slices.Equal(fn.ContainerIDs(t), containers) {
		t.Errorf("a second deploy left %+v and the containers %.12q", status.Progress, containers)
	}
}

func TestRegistryThatCannotBeAskedChangesNothing(t *testing.T) {
	t.Parallel()
	strict := cluster.StartProvider(t, cluster.NewInstallation(t), "insecure_registries=")
	fn := strict.NewFunction(t)
	strict.DoJSON(t, http.MethodPost, "/system/functions", fn.Spec).Want(t, http.StatusServiceUnavailable, "insecure_registries")
	strict.Get(t, fn.StatusPath()).Want(t, http.StatusNotFound)

	unpinned := cluster.StartProvider(t, cluster.NewInstallation(t), "insecure_registries=", "pin_images=false")
	if status := unpinned.DeployReady(t, harness.Abrupt).Status(t); !strings.Contains(status.ImageNote, "pin_images") {
		t.Errorf("without the lookup the status is %+v", status.Progress)
	}
}

// Not parallel: it takes away the logs of replicas that have ended.
func TestSleepingFunctionWakesAfterItsNodeHasCleanedUp(t *testing.T) {
	version := harness.UniqueName(t)
	fn := cluster.Provider(t).DeployReady(t, harness.Image(harness.PushVersion(t, testimage.Private(), version+":1", version)),
		cluster.On(cluster.Second), harness.Abrupt)
	id := fn.Containers(t)[0].Image
	fn.Scale(t, 0)
	fn.WaitAsleep(t)
	harness.Eventually(t, harness.Patience, "the image to go", func() error {
		_, err := cluster.Second.Engine.ImageRemove(t.Context(), id, image.RemoveOptions{Force: true})
		return harness.UnlessGone(err)
	})
	cluster.CollectGarbage(t)
	fn.WantVersion(t, version)
}

func TestImageOfAnotherArchitectureFailsAtOnce(t *testing.T) {
	t.Parallel()
	arch := "arm64"
	if runtime.GOARCH == arch {
		arch = "amd64"
	}
	foreign, err := registry.Push(t.Context(), harness.UniqueName(t)+":1", testimage.Variant{Arch: arch})
	must.OK(t, err)
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	containers := fn.ContainerIDs(t)

	// The rollout's deadline is far beyond the wait.
	fn.Update(t, harness.Image(foreign.Tag))
	fn.WaitFailed(t, "no node runs linux/"+arch)
	fn.WantContainers(t, containers)
	fn.Call(t, "/").Want(t, http.StatusOK)
}
