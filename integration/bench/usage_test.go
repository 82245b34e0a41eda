//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"strconv"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func startMeasuring(b *testing.B) (*harness.Provider, *harness.Agents) {
	installation := cluster.NewInstallation(b)
	agents := cluster.StartAgents(b, installation)
	return cluster.StartProvider(b, installation, "pin_images=false"), agents
}

func onCPU(target string) harness.Option {
	return harness.All(harness.Scaling("type", "cpu"), harness.Scaling("target", target), harness.Scaling("target-proportion", "1"))
}

// The step is from nothing to 250 millicores, of which 200 must show before the third replica is asked for.
func BenchmarkUsageStepInCPU(b *testing.B) {
	provider, _ := startMeasuring(b)
	functions := deployMany(b, provider.Client, 5, onCPU("100"), harness.Scaling("max", "3"), harness.Abrupt)
	time.Sleep(3 * time.Second)
	var samples []time.Duration
	for _, fn := range functions {
		samples = append(samples, timed(func() {
			fn.Call(b, "/burn?millicores=250").Want(b, http.StatusOK)
			harness.Eventually(b, harness.Patience, "the new count", func() error {
				if count := fn.Workloads(b)[0].Count; count < 3 {
					return fmt.Errorf("it is %d", count)
				}
				return nil
			})
		}))
		fn.WaitSettled(b)
		fn.Delete(b)
		fn.WaitContainers(b, 0)
	}
	row("A step in CPU, until the orchestrator has the new count", spread(samples))
}

// Ten functions have ten replicas each, and have all been called. Either none or all of them scale on CPU.
func BenchmarkUsageOfHundredReplicas(b *testing.B) {
	const window = 20 * time.Second
	for _, metric := range []string{"rps", "cpu"} {
		b.Run(metric, func(b *testing.B) {
			provider, agents := startMeasuring(b)
			functions := deployMany(b, provider.Client, 10, harness.Scaling("min", "10"), harness.Scaling("max", "11"), harness.Scaling("type", metric),
				harness.Limits("24Mi", ""), harness.Abrupt)
			for _, fn := range functions {
				fn.Call(b, "/").Want(b, http.StatusOK)
			}
			time.Sleep(3 * time.Second)
			own := func(name string) func() float64 { return func() float64 { return provider.MustMetric(b, name) } }
			counters := []func() float64{func() float64 { return agentCPU(b, agents) }, own("process_cpu_seconds_total"), own("faas_caravan_orchestrator_requests_total")}
			rates, began := make([]float64, len(counters)), time.Now()
			for i, read := range counters {
				rates[i] = -read()
			}
			time.Sleep(window)
			for i, read := range counters {
				rates[i] += read()
			}
			seconds := time.Since(began).Seconds()
			row("100 replicas that scale on "+metric, fmt.Sprintf("both agents: %.2f%% of a core", 100*rates[0]/seconds),
				fmt.Sprintf("the whole provider: %.2f%%", 100*rates[1]/seconds), fmt.Sprintf("%.1f requests a second", rates[2]/seconds))
		})
	}
}

// agentCPU returns the seconds that the agents have used together.
func agentCPU(b *testing.B, agents *harness.Agents) (seconds float64) {
	if agents.Service == "" {
		return 0
	}
	for _, node := range []*harness.Node{cluster.Main, cluster.Second} {
		pid := strconv.Itoa(agents.On(b, node).Inspect(b).State.Pid)
		used, err := strconv.ParseFloat(node.Exec(b, "sh", "-c", `awk '{sum += $1} END {print sum / 1e9}' /proc/$0/task/*/schedstat`, pid), 64)
		must.OK(b, err)
		seconds += used
	}
	return seconds
}
