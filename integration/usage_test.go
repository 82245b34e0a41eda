//go:build integration

package integration

import (
	"fmt"
	"math"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func within(percent, got, want float64) bool { return math.Abs(got-want) <= want*percent/100 }

func TestUsage(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	agents := cluster.StartAgents(t, installation)
	first, second := cluster.StartProvider(t, installation), cluster.StartProvider(t, installation)

	t.Run("agrees with docker stats", func(t *testing.T) {
		t.Parallel()
		fn := first.DeployReady(t, harness.Replicas(1), cluster.On(cluster.Second), harness.Limits("96Mi", "500m"), harness.Env("allocate_mb", "30"), harness.Abrupt)
		// Cached files count for neither.
		fn.Client.Do(t, http.MethodPost, fn.Path("/file?path=/tmp/cached"), strings.Repeat("x", 8<<20)).Want(t, http.StatusOK)
		fn.Call(t, "/burn?millicores=60").Want(t, http.StatusOK)
		replica := fn.WaitContainers(t, 1)[0]
		harness.Eventually(t, harness.Patience, "figures within 10%", func() error {
			want := replica.DockerStats(t)
			got := fn.Usage(t).Usage
			if got == nil || !within(10, got.MilliCPU, want.MilliCPU) || !within(10, float64(got.MemoryBytes), float64(want.MemoryBytes)) || got.MilliCPU < 30 {
				return fmt.Errorf("got %+v, and docker stats %+v", got, want)
			}
			t.Logf("got %+v, and docker stats %+v", got, want)
			return nil
		})

		shown := harness.Run(t, first.Command(t, "status", fn.Name)).Stdout
		if !regexp.MustCompile(`\d+m of 500m \(\d+%\) +\d\d[.\d]* MiB of 96 MiB \(\d\d%\)`).MatchString(shown) {
			t.Errorf("status shows:\n%s", shown)
		}
		// Nobody has asked the other provider.
		harness.Eventually(t, harness.Patience, "the metrics", func() error {
			if memory, _ := second.Metric(t, "faas_caravan_replica_memory_bytes", fn.MetricLabel(), `node="`+cluster.Second.Name+`"`); memory < 30<<20 {
				return fmt.Errorf("the memory is %v", memory)
			}
			return nil
		})
		if memory, cpu := second.MustMetric(t, "faas_caravan_replica_memory_limit_bytes", fn.MetricLabel()), second.MustMetric(t, "faas_caravan_replica_cpu_limit_cores", fn.MetricLabel()); memory != 96<<20 || cpu != 0.5 {
			t.Errorf("the limits are %v bytes and %v cores", memory, cpu)
		}
	})

	t.Run("drives the count once, however many providers see it", func(t *testing.T) {
		t.Parallel()
		fn := first.DeployReady(t, harness.Abrupt, harness.Scaling("type", "cpu"), harness.Scaling("target", "80"), harness.Scaling("target-proportion", "1"),
			harness.Scaling("max", "4"), harness.Scaling("down.window", "3s"))
		busy := fn.Info(t, "/burn?millicores=100").Hostname
		fn.Via(second.Client).Call(t, "/").Want(t, http.StatusOK)
		fn.WaitAvailable(t, 2)
		wantSteady(t, fn, 2, 4*time.Second)
		harness.Eventually(t, harness.Patience, "a call to the busy replica", func() error {
			if other := fn.Info(t, "/burn?millicores=0").Hostname; other != busy {
				return fmt.Errorf("it went to %s", other)
			}
			return nil
		})
		fn.WaitFor(t, "to scale down", func(s harness.Status) bool { return s.Replicas == 1 })
	})

	// One at a time: the test nodes share a kernel, so each sees the others' kills in its count.
	t.Run("tells an out-of-memory kill from another", func(t *testing.T) {
		t.Parallel()
		deploy := func() *harness.Function {
			return first.Deploy(t, harness.Replicas(1), cluster.On(cluster.Second), harness.Limits("32Mi", ""), harness.Rollout("observe", "2m"), harness.Abrupt)
		}
		const outOfMemory = "out of memory at the limit of 32 MiB"
		for _, c := range []struct {
			fn            *harness.Function
			route, reason string
		}{{deploy(), "/allocate?mb=200", outOfMemory}, {deploy(), "/fork?mb=200", outOfMemory}, {deploy(), "", "exit code 137"}} {
			c.fn.WaitFor(t, "to be observed", func(s harness.Status) bool { return s.Rollout.Stage != nil && !s.Rollout.Stage.Until.IsZero() })
			if c.route == "" {
				c.fn.WaitContainers(t, 1)[0].Signal(t, "SIGKILL")
			} else {
				c.fn.Call(t, c.route)
			}
			if reason := c.fn.WaitFailed(t, c.reason).Rollout.Reason; c.route == "" && strings.Contains(reason, "memory") {
				t.Errorf("a SIGKILL from outside reads %q", reason)
			}
		}
	})

	t.Run("is refused to functions", func(t *testing.T) {
		if cluster.Orchestrator != harness.Swarm {
			t.Skip("Nomad has no agent")
		}
		t.Parallel()
		fn := first.DeployReady(t, harness.Replicas(1), harness.Abrupt)
		fn.Call(t, "/fetch?url="+agents.URL(t, cluster.Main)+"/v1/usage").Want(t, http.StatusUnauthorized)
	})
}

func TestShippedFilesGiveUsage(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), cluster.On(cluster.Second), harness.Env("allocate_mb", "20"), harness.Abrupt)
	harness.Eventually(t, harness.Patience, "figures through the gateway", func() error {
		if got := fn.Usage(t).Usage; got == nil || got.MemoryBytes < 20<<20 {
			return fmt.Errorf("they are %+v", got)
		}
		return nil
	})
	finding := func(installation string) orchestrators.Finding {
		findings := cluster.Driver(t, installation).Examine(t.Context())
		return findings[slices.IndexFunc(findings, func(f orchestrators.Finding) bool { return f.Check == "usage" })]
	}
	harness.Eventually(t, harness.Patience, "doctor to be content", func() error {
		if got := finding(harness.Shipped); got.Severity != orchestrators.SeverityOK {
			return fmt.Errorf("it finds %+v", got)
		}
		return nil
	})
	if cluster.Orchestrator != harness.Swarm {
		return
	}
	if got := finding(cluster.NewInstallation(t)); got.Severity != orchestrators.SeverityWarning || !strings.Contains(got.Detail, "no agent runs") {
		t.Errorf("without agents, doctor finds %+v", got)
	}
	fn.Call(t, "/fetch?url=http://agent:9102/healthz").Want(t, http.StatusInternalServerError, "lookup agent")
}
