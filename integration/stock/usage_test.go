//go:build stock

package stock

import (
	"fmt"
	"math"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/docker/go-units"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Here systemd removes a container's cgroup as soon as it is empty.
func TestAgentOnCgroupV2(t *testing.T) {
	_, err := testimage.Open().Push(t.Context(), "function:plain", testimage.Variant{Arch: "amd64"})
	must.OK(t, err)
	// An exit fails a rollout that is being observed, and its reason says why.
	deploy := func(t *testing.T) *harness.Function {
		fn := connect().Deploy(t, harness.Image(os.Getenv("INSECURE_REGISTRIES")+"/function:plain"), harness.Limits("64Mi", ""), harness.Replicas(1),
			harness.Rollout("observe", "10m"), harness.Env("allocate_mb", "10"), harness.Abrupt)
		fn.WaitFor(t, "to be observed", func(s harness.Status) bool { return s.Rollout.Stage != nil && !s.Rollout.Stage.Until.IsZero() })
		return fn
	}

	t.Run("figures, and a kill from outside", func(t *testing.T) {
		fn := deploy(t)
		container := docker(t, "ps", "--quiet", "--filter", "label=faas_function="+fn.Name)
		fn.Call(t, "/burn?millicores=200").Want(t, http.StatusOK)
		harness.Eventually(t, patience, "the figures of docker stats", func() error {
			shown, _, _ := strings.Cut(docker(t, "stats", "--no-stream", "--format", "{{.MemUsage}}", container), " ")
			memory, err := units.RAMInBytes(shown)
			must.OK(t, err)
			got := fn.Usage(t).Usage
			if got == nil || math.Abs(float64(got.MemoryBytes-memory)) > 0.1*float64(memory) || math.Abs(got.MilliCPU-200) > 20 {
				return fmt.Errorf("got %+v, want %s and 200 millicores", got, shown)
			}
			t.Logf("got %+v, and docker stats %s", got, shown)
			return nil
		})
		docker(t, "kill", container)
		fn.WaitFailed(t, "exit code 137")
	})

	for name, route := range map[string]string{"the kernel's kill": "/allocate?mb=200", "its kill of the child": "/fork?mb=200"} {
		t.Run(name, func(t *testing.T) {
			fn := deploy(t)
			fn.Call(t, route)
			fn.WaitFailed(t, "out of memory at the limit of 64 MiB")
		})
	}
}
