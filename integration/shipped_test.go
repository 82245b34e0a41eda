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
	receiver := cluster.Gateway.DeployReceiver(t)
	caller := cluster.Gateway.DeployReady(t, cluster.On(cluster.Second))
	callee.WaitSettled(t)
	for i, host := range []string{"gateway", "gateway.openfaas"} {
		if info := caller.Info(t, harness.Fetching("http://"+host+":8080"+callee.Path("/"))); info.Version != "callee" {
			t.Errorf("at %s version %q answered, want callee", host, info.Version)
		}
		caller.SubmitFrom(t, "http://"+host+":8080"+receiver.Path("/callback")).Want(t, http.StatusAccepted)
		receiver.Wait(t, i+1)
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
	targets := map[string]int{"gateway": 1, "faas-caravan": 1}
	if cluster.Standalone {
		targets = map[string]int{"faas-caravan": 2}
	}
	for job, count := range targets {
		query := url.QueryEscape(fmt.Sprintf("sum by (job) (up{job=%q}) == %d", job, count))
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
	fromFunction := fn.StartLoad(t, harness.LoadOptions{Route: harness.Fetching("http://gateway:8080" + fn.Path("/sleep?for=200ms"))})

	release := "upgraded-" + harness.UniqueName(t)
	cluster.UpgradeProvider(t, release)

	load.Stop().WantNoFailure(t)
	fromFunction.Stop().WantNoFailure(t)
	cluster.Gateway.Get(t, "/system/info").Want(t, http.StatusOK, release)
	fn.WantContainers(t, containers)
}
