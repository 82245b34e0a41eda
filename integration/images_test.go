//go:build integration

package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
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

func TestChangedRegistryLoginIsPickedUp(t *testing.T) {
	t.Parallel()
	private := testimage.Private()
	config := func(password string) string {
		return fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, private.Address, base64.StdEncoding.EncodeToString([]byte(private.User+":"+password)))
	}
	provider := cluster.NewProvider(t, cluster.NewInstallation(t), "DOCKER_CONFIG=/login")
	provider.WriteFile(t, "/login/config.json", config(private.Password))
	provider.Start(t)
	tag := harness.PushVersion(t, private, harness.UniqueName(t)+":1", harness.UniqueName(t))
	fn := provider.DeployReady(t, harness.Image(tag), harness.Replicas(1), harness.Abrupt, cluster.On(cluster.Second))
	load := fn.StartLoad(t, harness.LoadOptions{})

	for _, password := range []string{"wrong-for-now", private.Password} {
		before := fn.Workloads(t)[0].Name
		provider.WriteFile(t, "/login/config.json", config(password))
		harness.Eventually(t, harness.Patience, "a workload with the new login", func() error {
			if now := fn.Workloads(t); len(now) != 1 || now[0].Name == before {
				return fmt.Errorf("there are %+v", now)
			}
			return nil
		})
	}
	load.Stop().WantNoFailure(t)

	for _, text := range []string{string(fn.Call(t, "/env").Body), string(provider.Get(t, fn.StatusPath()).Body), provider.Logs()} {
		if strings.Contains(text, private.Password) {
			t.Errorf("the password shows in %s", text)
		}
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
