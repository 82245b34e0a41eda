//go:build bench

package bench

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// bare is workloads that no provider looks after, to show the orchestrator's own speed.
type bare struct {
	// Function only finds their containers.
	*harness.Function
	workloads []harness.Workload
}

func newBare(b *testing.B, image string, count int) bare {
	installation, name := cluster.NewInstallation(b), harness.UniqueName(b)
	driver := cluster.Driver(b, installation)
	set := bare{Function: &harness.Function{Name: name, Client: cluster.Gateway}}
	for range count {
		id := orchestrators.WorkloadID("bare-" + harness.UniqueName(b) + "-aaaaaa")
		must.OK(b, driver.CreateWorkload(b.Context(), orchestrators.WorkloadSpec{
			ID: id, Image: image, Port: 8080, StopGrace: time.Minute,
			Labels: []orchestrators.Pair{{Key: "faas_function", Value: name}}, Env: []orchestrators.Pair{{Key: "exit_on_sigterm", Value: "true"}},
		}, 0))
		set.workloads = append(set.workloads, harness.Workload{Name: installation + "-" + string(id)})
	}
	return set
}

func (s bare) scale(b *testing.B, count int) {
	var writes sync.WaitGroup
	for _, w := range s.workloads {
		writes.Go(func() { cluster.ScaleByHand(b, w, count) })
	}
	writes.Wait()
}

// start returns the time from the writes until the last replica listens. It waits by events, since polling would slow the engines.
func (s bare) start(b *testing.B, count int) time.Duration {
	total, started, began := count*len(s.workloads), moments(b, s.Function, "start"), time.Now()
	s.scale(b, count)
	started.await(b, total)
	time.Sleep(200 * time.Millisecond)
	var last time.Duration
	for _, container := range s.WaitContainers(b, total) {
		last = max(last, container.ListeningAt(b).Sub(began))
	}
	return last
}

func (s bare) stop(b *testing.B) {
	s.scale(b, 0)
	s.WaitContainers(b, 0)
}

// timeline is when a function's containers had an event, on either node.
type timeline []func() []time.Time

func moments(b *testing.B, fn *harness.Function, event string) timeline {
	return timeline{fn.Moments(b, cluster.Main, event), fn.Moments(b, cluster.Second, event)}
}

// await returns the last moment once there are that many.
func (t timeline) await(b *testing.B, count int) time.Time {
	for deadline := time.Now().Add(harness.Patience); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		if all := slices.Concat(t[0](), t[1]()); len(all) >= count {
			return slices.MaxFunc(all, time.Time.Compare)
		}
	}
	b.Fatalf("fewer than %d containers had the event", count)
	return time.Time{}
}
