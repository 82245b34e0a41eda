//go:build bench

package bench

import (
	"fmt"
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func BenchmarkRollingReplace(b *testing.B) {
	provider, _ := startProvider(b)
	fn := deployMany(b, provider.Client, 1, harness.Replicas(4))[0]
	var ours, theirs, slowest []time.Duration
	for round := range 5 {
		floor := newBare(b, cluster.Images.PlainByDigest, 1)
		starting := floor.start(b, 4)
		exits, removed := moments(b, floor.Function, "die"), time.Now()
		cluster.RemoveByHand(b, floor.workloads[0])
		theirs = append(theirs, starting+exits.await(b, 4).Sub(removed))
		time.Sleep(2 * cleanupTime)

		load := fn.StartLoad(b, harness.LoadOptions{Callers: 2})
		exits, updated := moments(b, fn, "die"), time.Now()
		fn.Update(b, harness.Version(fmt.Sprint(round)), harness.Rollout("observe", "0"))
		ours = append(ours, exits.await(b, 4).Sub(updated))
		slowest = append(slowest, load.Stop().WantNoFailure(b).Worst)
		time.Sleep(2 * cleanupTime)
	}
	row("Rolling replace of 4", ms(median(ours)), "bare: "+ms(median(theirs)), "slowest call: "+ms(percentile(slowest, 99)))
}

func BenchmarkStepInLoad(b *testing.B) {
	provider, _ := startProvider(b)
	var samples []time.Duration
	for _, fn := range deployMany(b, provider.Client, 5, harness.Scaling("max", "3"), harness.Scaling("target", "30")) {
		load := fn.StartLoad(b, harness.LoadOptions{})
		samples = append(samples, timed(func() {
			harness.Eventually(b, harness.Patience, "the new count", func() error {
				if count := fn.Workloads(b)[0].Count; count < 3 {
					return fmt.Errorf("it is %d", count)
				}
				return nil
			})
		}))
		fn.WaitSettled(b)
		load.Stop().WantNoFailure(b)
	}
	row("A step in load, until the orchestrator has the new count", spread(samples))
}

// Four replicas print it, since Nomad keeps 30 MB of each.
func BenchmarkHundredMegabytesOfLogs(b *testing.B) {
	provider, _ := startProvider(b)
	fn := deployMany(b, provider.Client, 1, harness.Replicas(4))[0]
	for range 4 {
		fn.Call(b, "/print?mb=25").Want(b, http.StatusOK)
	}
	time.Sleep(5 * time.Second)
	drain := func(stream io.ReadCloser) int64 {
		defer stream.Close()
		size, err := io.Copy(io.Discard, stream)
		must.OK(b, err)
		return size
	}
	var size int64
	ours := timed(func() {
		response, err := provider.HTTP.Do(provider.NewRequest(b, http.MethodGet, fn.LogsPath(""), nil)) //nolint:bodyclose // drain does
		must.OK(b, err)
		size = drain(response.Body)
	})
	engines := timed(func() {
		for _, c := range fn.Containers(b) {
			stream, err := c.Node.Engine.ContainerLogs(b.Context(), c.ID, container.LogsOptions{ShowStdout: true, Timestamps: true})
			must.OK(b, err)
			drain(stream)
		}
	})
	row("100 MB of logs", fmt.Sprintf("%s for %d MB of JSON", ms(ours), size>>20), "from the nodes' engines: "+ms(engines),
		"tail=10: "+ms(medianOf(5, func() { fn.Logs(b, "&tail=10") })))
}
