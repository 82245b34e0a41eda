//go:build chaos

package chaos

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

const soak = 10 * time.Minute

// Calls go through the gateway to the shipped provider, which is replaced now
// and then, and straight to a second one, which lasts and is measured.
func TestSoak(t *testing.T) {
	lasting := cluster.StartProvider(t, harness.Shipped)
	secret := lasting.NewSecret(t, "0")
	common := harness.All(harness.Abrupt, harness.Secrets(secret), harness.Scaling("target", "10000"), harness.Scaling("max", "3"))
	var functions []*harness.Function
	var loads []*harness.Load
	load := func(fn *harness.Function, options harness.LoadOptions) {
		functions = append(functions, fn)
		loads = append(loads, fn.StartLoad(t, options), fn.Via(cluster.Gateway).StartLoad(t, options))
	}
	for _, image := range []string{cluster.Images.Plain, cluster.Images.Healthcheck, cluster.Images.HTTPMode} {
		load(lasting.DeployReady(t, common, harness.Image(image), harness.Env("child_delay", "500ms")), harness.LoadOptions{Route: "/sleep?for=50ms", Callers: 2})
	}
	load(lasting.Deploy(t, common, harness.Scaling("zero", "true"), harness.Scaling("zero-duration", "1s")), harness.LoadOptions{Callers: 1, Pause: 7 * time.Second})

	random := rand.New(rand.NewPCG(1, 1))
	done := map[string]int{}
	var memory, goroutines []float64
	for began, step := time.Now(), 1; time.Since(began) < soak; step++ {
		fn, mark := functions[random.IntN(len(functions))], fmt.Sprint(step)
		var action string
		switch roll := random.IntN(100); {
		case roll < 35:
			action = "updates"
			fn.Update(t, harness.Version(mark), harness.Env("exit_code", "0"))
		case roll < 43:
			action = "bad updates"
			fn.Update(t, harness.Version(mark), harness.Env("exit_code", "3"))
		case roll < 75:
			action = "scales"
			fn.Scale(t, uint64(1+random.IntN(3)))
		case roll < 90:
			action = "scales to zero"
			fn.Scale(t, 0)
		case roll < 95:
			action = "rotations"
			lasting.Secret(t, http.MethodPut, secret, mark).Want(t, http.StatusAccepted)
		default:
			action = "provider restarts"
			cluster.UpgradeProvider(t, "soak-"+mark)
		}
		done[action]++
		time.Sleep(time.Duration(random.Int64N(int64(5 * time.Second))))
		memory = append(memory, lasting.MustMetric(t, "process_resident_memory_bytes")/(1<<20))
		goroutines = append(goroutines, lasting.MustMetric(t, "go_goroutines"))
	}

	t.Log(done)
	for _, load := range loads {
		load.Stop().WantNoFailure(t)
	}
	for name, samples := range map[string][]float64{"MiB resident": memory, "goroutines": goroutines} {
		fifth := len(samples) / 5
		early, late := median(samples[fifth:2*fifth]), median(samples[4*fifth:])
		if t.Logf("%s: %.0f in the second fifth, %.0f in the last", name, early, late); late > early*1.25 {
			t.Errorf("that is not flat: %.0f", samples)
		}
	}
}

func median(samples []float64) float64 { return slices.Sorted(slices.Values(samples))[len(samples)/2] }
