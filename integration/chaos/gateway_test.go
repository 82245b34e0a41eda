//go:build chaos

package chaos

import (
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestGatewayOfTheNomadJobsSizeSurvivesHeldCalls(t *testing.T) {
	// Fewer calls are sent than the job is sized for, to stay within a limit of 20,000 open files.
	const sizedFor, calls, headerBytes = 10_000, 8000, 1000
	job := must.Value(os.ReadFile(filepath.Join(cluster.Root, "deploy/nomad/faas-caravan.nomad.hcl")))
	size := regexp.MustCompile(`(?s)task "gateway".*?GOMEMLIMIT = "(\w+)".*?memory = (\d+)`).FindSubmatch(job)
	memory := int64(must.Value(strconv.Atoi(string(size[2])))) << 20

	provider := cluster.StartProvider(t, cluster.NewInstallation(t), "hold_limit="+strconv.Itoa(calls), "hold_timeout=5m")
	gateway := cluster.StartGateway(t, provider.InnerURL(t), "GOMEMLIMIT="+string(size[1]),
		"scale_from_zero=false", "read_timeout=6m", "write_timeout=6m", "upstream_timeout=6m")
	process := gateway.Inspect(t)
	must.Value(cluster.Main.Engine.ContainerUpdate(t.Context(), process.ID, container.UpdateConfig{
		Resources: container.Resources{Memory: memory, MemorySwap: memory},
	}))
	fn := provider.Deploy(t, harness.Env("never_ready", "true"), harness.Replicas(1), harness.Abrupt)

	for held := 1; held <= calls; held++ {
		connection := must.Value(net.Dial("tcp", strings.TrimPrefix(gateway.URL, "http://")))
		t.Cleanup(func() { connection.Close() })
		must.Value(fmt.Fprintf(connection, "GET %s HTTP/1.1\r\nHost: gateway\r\nCookie: %s\r\n\r\n", fn.Path("/"), strings.Repeat("x", headerBytes)))
		if held%(calls/4) == 0 {
			fn.WaitFor(t, fmt.Sprintf("to hold %d calls", held), func(s harness.Status) bool { return s.Held == held })
			stats := must.Value(cluster.Main.Engine.ContainerStatsOneShot(t.Context(), process.ID))
			var used container.StatsResponse
			must.OK(t, errors.Join(json.NewDecoder(stats.Body).Decode(&used), stats.Body.Close()))
			t.Logf("%d held calls take %d of the gateway's %d MiB", held, used.MemoryStats.Usage>>20, memory>>20)
			if needed := int64(used.MemoryStats.Usage) * sizedFor / calls; needed > memory {
				t.Errorf("%d calls would take %d MiB", sizedFor, needed>>20)
			}
		}
	}
	gateway.Get(t, "/healthz").Want(t, http.StatusOK)
}
