package provider

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var seeds = flag.Uint64("seeds", 12, "how many random histories TestAnyHistorySettles runs")

// Whatever users, the network, the nodes and the providers do, no function is
// lost, no workload or secret leaks, every rollout ends, and (the rig's own
// check) no replica is stopped while it is in rotation.
func TestAnyHistorySettles(t *testing.T) {
	// These found a drain that was left standing, and a 404 from a provider that was behind.
	chosen := []uint64{54, 133, 159, 385}
	for seed := range *seeds {
		chosen = append(chosen, seed)
	}
	for _, seed := range chosen {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			inRig(t, seed, func(r *rig) {
				h := history{rig: r, random: rand.New(rand.NewPCG(seed, 1)), accepted: map[spec.ID]*spec.Spec{}}
				r.must(r.startProvider().CreateSecret(r.Context(), named("key"), []byte("value")))
				for range 30 {
					h.step()
					time.Sleep(pick[time.Duration](h.random, 0, 10, 200, 1000, 4000) * time.Millisecond)
				}
				h.heal()
				h.checkSettled()
				h.checkNothingLeaks()
			})
		})
	}
}

type history struct {
	*rig
	random *rand.Rand
	// accepted is the last acknowledged spec of each function that has not been deleted.
	accepted map[spec.ID]*spec.Spec
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (h *history) step() {
	id, p := named(pick(h.random, "a", "b")), pick(h.random, h.alive()...)
	switch kind := h.random.IntN(20); {
	case kind < 7:
		image := pick(h.random, "one", "one", "two", "two", "one:local", "crashes", "hangs", "absent")
		options := []string{
			"rollout.deadline=15s", "scale.min=" + pick(h.random, "0", "1", "2"),
			pick(h.random, "memory=10Mi", "memory=10Mi", "memory=1Gi", "memory=2Gi", "memory=8Gi"),
			pick(h.random, "rollout.surge=100%", "rollout.surge=1"), pick(h.random, "secret=key", "scale.max=9"),
			"rollout.strategy=" + pick(h.random, "auto", "auto", "rolling", "recreate"),
		}
		h.Log("deploy", id, image, options)
		s := h.function(image, options...)
		h.write(p, func() error {
			if err := p.Update(h.Context(), id, s); !errors.Is(err, orchestrators.ErrNotFound) {
				return err
			}
			return p.Deploy(h.Context(), id, s)
		})
		h.accepted[id] = s
	case kind < 11:
		count := pick(h.random, 0, 2, 3, 4)
		h.Log("scale", id, count)
		h.write(p, func() error { return h.unlessAbsent(id, p.Scale(h.Context(), id, count)) })
	case kind < 12:
		h.Log("delete", id)
		delete(h.accepted, id)
		h.write(p, func() error { return h.unlessAbsent(id, p.Delete(h.Context(), id)) })
	case kind < 13:
		h.Log("rotate")
		h.write(p, func() error { return p.UpdateSecret(h.Context(), named("key"), []byte("value")) })
	case kind < 15:
		faults := pick(h.random, memory.Faults{}, memory.Faults{Lag: 20 * time.Millisecond}, memory.Faults{Lag: 5 * time.Millisecond, Loss: 0.15}, memory.Faults{Cut: true})
		h.Logf("faults %+v", faults)
		p.driver.SetFaults(faults)
	case kind < 18:
		if len(h.alive()) == 2 || h.random.IntN(2) == 0 {
			h.Log("kill a provider")
			p.kill()
		}
		h.startProvider()
	case kind < 19:
		h.cluster.SetNodeDown(1, h.random.IntN(2) == 0)
	default:
		for _, w := range h.workloads(record.Owner(id)) {
			if len(w.Replicas) > 0 {
				pick(h.random, h.cluster.Crash, h.cluster.Sicken)(pick(h.random, w.Replicas...).ID)
			}
		}
	}
}

// write repeats a write whose outcome is unknown, as a user would, in the end over a good connection.
func (h *history) write(p *running, attempt func() error) {
	h.Helper()
	for range 5 {
		if err := attempt(); !errors.Is(err, orchestrators.ErrUnavailable) {
			h.must(err)
			return
		}
	}
	p.driver.SetFaults(memory.Faults{})
	h.must(attempt())
}

func (h *history) unlessAbsent(id spec.ID, err error) error {
	if h.accepted[id] == nil && errors.Is(err, orchestrators.ErrNotFound) {
		return nil
	}
	return err
}

func (h *history) heal() {
	h.Log("heal")
	h.cluster.SetNodeDown(1, false)
	for _, p := range h.alive() {
		p.driver.SetFaults(memory.Faults{})
	}
	// Longer than it takes to notice a sick replica.
	time.Sleep(20 * time.Second)
}

func (h *history) checkSettled() {
	h.await("every function has settled", 4*time.Minute, func() bool {
		return len(h.workloads()) == len(h.accepted) && !slices.ContainsFunc(h.alive(), func(p *running) bool {
			all := p.All()
			return len(all) != len(h.accepted) || slices.ContainsFunc(all, h.unsettled)
		})
	})
}

func (h *history) unsettled(f report.Function) bool {
	workloads := h.workloads(record.Owner(f.ID))
	if h.accepted[f.ID] == nil || !f.Spec.Sent.Equal(h.accepted[f.ID].Sent) || f.Rollout.State == report.Progressing || len(workloads) != 1 {
		return true
	}
	w := workloads[0]
	if f.Rollout.ServingRevision == 0 {
		return w.Count != f.Replicas
	}
	image := h.platform.Spec(w.ID).Image
	if image != "one" && image != "two" {
		h.Fatalf("%s is left serving the image %s", f.ID, image)
	}
	return w.Count != f.Replicas || f.AvailableReplicas != f.Replicas && w.Unplaced == nil ||
		f.Rollout.State == report.Complete && f.Rollout.ServingRevision != f.Revision
}

func (h *history) checkNothingLeaks() {
	p := h.alive()[0]
	for id := range h.accepted {
		h.must(p.Delete(h.Context(), id))
	}
	h.must(p.DeleteSecret(h.Context(), named("key")))
	h.await("only the providers' record is left", 2*time.Minute, func() bool {
		records, err := h.platform.ListRecords(h.Context(), func(orchestrators.RecordKey, orchestrators.Version) bool { return true })
		h.must(err)
		values, err := h.platform.ListSecrets(h.Context())
		h.must(err)
		return len(records) == 1 && len(values) == 0 && len(h.workloads()) == 0
	})
}
