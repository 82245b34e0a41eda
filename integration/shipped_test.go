//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestFunctionReachesTheGatewayByName(t *testing.T) {
	t.Parallel()
	callee := cluster.Gateway.Deploy(t, harness.Version("callee"))
	caller := cluster.Gateway.DeployReady(t, cluster.On(cluster.Second))
	callee.WaitSettled(t)
	if info := caller.Info(t, "/fetch?url="+url.QueryEscape("http://gateway:8080"+callee.Path("/"))); info.Version != "callee" {
		t.Errorf("version %q answered, want callee", info.Version)
	}
}

func TestShippedFilesPassOnTheRegistryLogin(t *testing.T) {
	t.Parallel()
	image := harness.PushVersion(t, testimage.Private(), harness.UniqueName(t)+":1", "private")
	fn := cluster.Gateway.DeployReady(t, harness.Image(image))
	fn.WantVersion(t, "private")
}

func TestPrometheusScrapesTheGatewayAndTheProvider(t *testing.T) {
	t.Parallel()
	for _, job := range []string{"gateway", "faas-caravan"} {
		query := url.QueryEscape(fmt.Sprintf("up{job=%q} == 1", job))
		harness.Eventually(t, harness.Patience, "a scrape of "+job, func() error {
			answer, err := cluster.Gateway.Fetch(t, cluster.PrometheusURL+"/api/v1/query?query="+query)
			must.OK(t, err)
			if !strings.Contains(string(answer.Want(t, http.StatusOK).Body), job) {
				return fmt.Errorf("%s", answer)
			}
			return nil
		})
	}
}

// Not parallel: it replaces the provider that the other tests use.
func TestDeployingTheShippedFilesAgainUpgradesTheProviderAndFailsNoCall(t *testing.T) {
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(2))
	containers := fn.ContainerIDs(t)
	load := fn.StartLoad(t, harness.LoadOptions{Route: "/sleep?for=200ms"})

	release := "upgraded-" + harness.UniqueName(t)
	cluster.UpgradeProvider(t, release)

	load.Stop().WantNoFailure(t)
	cluster.Gateway.Get(t, "/system/info").Want(t, http.StatusOK, release)
	fn.WantContainers(t, containers)
}
