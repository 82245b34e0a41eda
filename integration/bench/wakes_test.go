//go:build bench

package bench

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// cleanupTime lets the engines finish cleaning up after a stop.
const cleanupTime = 500 * time.Millisecond

func sleep(b *testing.B, functions ...*harness.Function) {
	for _, fn := range functions {
		fn.Scale(b, 0)
	}
	for _, fn := range functions {
		fn.WaitAsleep(b)
	}
	time.Sleep(cleanupTime)
}

// waitUntilQuiet waits until the replicas of earlier benchmarks have gone.
func waitUntilQuiet(b *testing.B) {
	for _, node := range []*harness.Node{cluster.Main, cluster.Second} {
		harness.Eventually(b, harness.Patience, "the replicas to go", func() error {
			left, err := node.Engine.ContainerList(b.Context(), container.ListOptions{All: true, Filters: filters.NewArgs(filters.Arg("label", "faas_function"))})
			if len(left) > 0 {
				return errors.New("some are left")
			}
			return err
		})
	}
}

// wakes is a series of cold starts.
type wakes struct{ answered, afterListening, afterRunning []time.Duration }

func (w *wakes) add(b *testing.B, fn *harness.Function) {
	began := time.Now()
	info := fn.Info(b, "/")
	answered := time.Now()
	w.answered, w.afterListening = append(w.answered, answered.Sub(began)), append(w.afterListening, answered.Sub(info.ListeningAt))
	if cluster.Orchestrator == harness.Swarm {
		tasks, err := cluster.Main.Engine.TaskList(b.Context(), swarm.TaskListOptions{Filters: filters.NewArgs(
			filters.Arg("service", fn.Workloads(b)[0].Name), filters.Arg("desired-state", "running"))})
		must.OK(b, err)
		w.afterRunning = append(w.afterRunning, answered.Sub(tasks[0].UpdatedAt))
	}
}

func spread(samples []time.Duration) string {
	if len(samples) == 0 {
		return ""
	}
	return fmt.Sprintf("%s (%s)", ms(median(samples)), ms(percentile(samples, 99)))
}

func BenchmarkWake(b *testing.B) {
	waitUntilQuiet(b)
	provider := cluster.StartProvider(b, cluster.NewInstallation(b))
	row("Wake: median (p99)", "call to answer", "bare: write to listening", "listening to answer", "task running to answer")
	for _, image := range []struct{ name, tag string }{
		{"No HEALTHCHECK", cluster.Images.Plain}, {"HEALTHCHECK every 3 s", cluster.Images.Healthcheck},
		{"HEALTHCHECK every 30 s", cluster.Images.SlowHealthcheck}, {"Watchdog in HTTP mode", cluster.Images.HTTPMode},
	} {
		if cluster.Orchestrator == harness.Nomad && strings.HasPrefix(image.name, "HEALTHCHECK") {
			continue // Nomad ignores it.
		}
		fn := provider.DeployReady(b, harness.Image(image.tag), harness.Replicas(1), harness.Abrupt)
		floor := newBare(b, fn.Status(b).PinnedImage, 1)
		var ours wakes
		var theirs []time.Duration
		for range 11 {
			floor.scale(b, 0)
			sleep(b, fn)
			floor.WaitContainers(b, 0)
			theirs = append(theirs, floor.start(b, 1))
			ours.add(b, fn)
		}
		floor.stop(b)
		fn.Delete(b)
		row(image.name, spread(ours.answered), spread(theirs), spread(ours.afterListening), spread(ours.afterRunning))
	}
}

// Each wake follows the lower count at once, so the previous replica may still be stopping.
func BenchmarkFiveHundredWakes(b *testing.B) {
	provider, _ := startProvider(b)
	fn := deployMany(b, provider.Client, 1, harness.Abrupt)[0]
	var all wakes
	for range 500 {
		fn.Scale(b, 0)
		for deadline := time.Now().Add(harness.Patience); fn.Workloads(b)[0].Count > 0 && time.Now().Before(deadline); {
			time.Sleep(10 * time.Millisecond)
		}
		all.add(b, fn)
	}
	first, last := median(all.answered[:50]), median(all.answered[450:])
	row("500 wakes", "first 50: "+ms(first), "last 50: "+ms(last), ratio(last, first), "all: "+spread(all.answered), "listening to answer: "+spread(all.afterListening))
}

func BenchmarkTwentyFunctions(b *testing.B) {
	provider, _ := startProvider(b)
	secret := provider.NewSecret(b, "first")
	functions := deployMany(b, provider.Client, 20, harness.Abrupt)
	floor := newBare(b, cluster.Images.PlainByDigest, 20)
	var ours, theirs []time.Duration
	for range 3 {
		sleep(b, functions...)
		time.Sleep(4 * cleanupTime)
		theirs = append(theirs, floor.start(b, 1))
		floor.stop(b)
		time.Sleep(4 * cleanupTime)
		ours = append(ours, timed(func() {
			var calls []<-chan harness.Outcome
			for _, fn := range functions {
				calls = append(calls, fn.StartCall(b, "/"))
			}
			for _, call := range calls {
				(<-call).Want(b, http.StatusOK)
			}
		}))
	}
	row("20 functions woken at once", ms(median(ours)), "bare: "+ms(median(theirs)), ratio(median(ours), median(theirs)))

	for _, fn := range functions {
		fn.Update(b, harness.Secrets(secret))
	}
	for _, fn := range functions {
		fn.WaitReplaced(b)
	}
	row("Rotating a secret of 20 functions", ms(timed(func() {
		provider.Secret(b, http.MethodPut, secret, "second").Want(b, http.StatusAccepted)
		for _, fn := range functions {
			fn.WaitSettled(b)
		}
	})))
}
