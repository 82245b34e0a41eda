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
	"github.com/docker/docker/api/types/network"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func writeLogin(t *testing.T, provider *harness.Provider, password string) {
	private := testimage.Private()
	auth := base64.StdEncoding.EncodeToString([]byte(private.User + ":" + password))
	provider.WriteFile(t, "/login/config.json", fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, private.Address, auth))
}

// providerWithLogin returns a provider that has not started.
func providerWithLogin(t *testing.T, installation, password string) *harness.Provider {
	provider := cluster.NewProvider(t, installation, "DOCKER_CONFIG=/login")
	writeLogin(t, provider, password)
	return provider
}

// deployPrivate runs an image of its own from the private registry, on the second node.
func deployPrivate(t *testing.T, provider *harness.Provider) *harness.Function {
	tag := harness.PushVersion(t, testimage.Private(), harness.UniqueName(t)+":1", harness.UniqueName(t))
	return provider.DeployReady(t, harness.Image(tag), harness.Replicas(1), harness.Abrupt, cluster.On(cluster.Second))
}

// wantWakeWithAPull shows that the function's workload has a login that works.
func wantWakeWithAPull(t *testing.T, fn *harness.Function) {
	id := fn.Containers(t)[0].Image
	fn.Scale(t, 0)
	fn.WaitAsleep(t)
	harness.Eventually(t, harness.Patience, "the image to go", func() error {
		_, err := cluster.Second.Engine.ImageRemove(t.Context(), id, image.RemoveOptions{Force: true})
		return harness.UnlessGone(err)
	})
	fn.Call(t, "/").Want(t, http.StatusOK)
}

func TestChangedRegistryLoginIsPickedUp(t *testing.T) {
	t.Parallel()
	private := testimage.Private()
	provider := providerWithLogin(t, cluster.NewInstallation(t), private.Password)
	provider.Start(t)
	fn := deployPrivate(t, provider)
	containers := fn.ContainerIDs(t)
	load := fn.StartLoad(t, harness.LoadOptions{})

	for _, password := range []string{"wrong-for-now", private.Password} {
		before := fn.Workloads(t)[0]
		writeLogin(t, provider, password)
		harness.Eventually(t, harness.Patience, "a workload with the new login", func() error {
			if now := fn.Workloads(t); len(now) != 1 || now[0].Name == before.Name && (cluster.Orchestrator == harness.Nomad || now[0].Version == before.Version) {
				return fmt.Errorf("there are %+v", now)
			}
			return nil
		})
	}
	load.Stop().WantNoFailure(t)
	if cluster.Orchestrator == harness.Swarm {
		fn.WantContainers(t, containers)
	}

	for _, text := range []string{string(fn.Call(t, "/env").Body), string(provider.Get(t, fn.StatusPath()).Body), provider.Logs()} {
		if strings.Contains(text, private.Password) {
			t.Errorf("the password shows in %s", text)
		}
	}
	wantWakeWithAPull(t, fn)
}

func TestProviderWithoutItsLoginTakesNoneAway(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	first := providerWithLogin(t, installation, testimage.Private().Password)
	first.Start(t)
	fn := deployPrivate(t, first)
	workload := fn.Workloads(t)[0].Name
	first.Stop(t)

	fn = fn.Via(cluster.StartProvider(t, installation, "DOCKER_CONFIG=/login").Client)
	fn.WaitFor(t, "to miss its login", func(s harness.Status) bool { return strings.Contains(s.Reason, "has no login for") })
	fn.Client.DoJSON(t, http.MethodPut, "/system/functions", fn.Spec).Want(t, http.StatusServiceUnavailable, "has no login for")
	wantWakeWithAPull(t, fn)
	if now := fn.Workloads(t); len(now) != 1 || now[0].Name != workload {
		t.Errorf("the workload %s has become %+v", workload, now)
	}
}

func TestFunctionsFollowAChangedNetwork(t *testing.T) {
	if cluster.Orchestrator != harness.Swarm {
		t.Skip("only Swarm has the setting")
	}
	t.Parallel()
	overlay := harness.UniqueName(t)
	must.Value(cluster.Main.Engine.NetworkCreate(t.Context(), overlay, network.CreateOptions{Driver: "overlay", Attachable: true}))
	t.Cleanup(func() { cluster.RemoveNetwork(t, overlay) })
	installation := cluster.NewInstallation(t)
	before := cluster.StartProvider(t, installation)
	awake, sleeping := before.DeployReady(t, harness.Replicas(2), harness.Abrupt), asleep(t, before.Client)

	after := cluster.NewProvider(t, installation, "network="+overlay)
	after.Launch(t)
	after.WaitUnready(t, "not on the functions' network "+overlay)
	awake.Call(t, "/").Want(t, http.StatusOK)
	before.Stop(t)

	after.Connect(t, overlay)
	after.WaitReady(t)
	for _, fn := range []*harness.Function{awake.Via(after.Client), sleeping.Via(after.Client)} {
		fn.Call(t, "/").Want(t, http.StatusOK)
		fn.WaitFor(t, "to have moved", func(harness.Status) bool {
			workloads, containers := fn.Workloads(t), fn.Containers(t)
			return len(workloads) == 1 && !slices.ContainsFunc(containers, func(c harness.Container) bool { return c.NetworkSettings.Networks[overlay] == nil })
		})
		fn.WaitSettled(t)
	}
}
