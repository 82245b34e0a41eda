package simulation

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
)

var (
	seeds     = flag.Uint64("seeds", 60, "how many random histories to play")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first")
)

// maxReports keeps a fault that most histories meet from being shrunk over and over.
const maxReports = 3

func TestRandomHistories(t *testing.T) {
	reported := map[invariant]bool{}
	for seed := *firstSeed; seed < *firstSeed+*seeds && len(reported) < maxReports; seed++ {
		h := randomHistory(seed)
		switch r := h.play(t); {
		case r.violation == nil:
		case reported[r.broken]:
			t.Errorf("seed %d: broken: %s: %.200s", seed, r.broken, r.detail)
		default:
			reported[r.broken] = true
			h, r = h.shrink(t, r)
			t.Errorf("seed %d (play it again with -seed %[1]d -seeds 1 -count 20): %s", seed, r.report(h))
		}
	}
}

// dice makes the choices of one history.
type dice struct {
	*rand.Rand
	names []string
}

func pick[T any](d dice, choices ...T) T { return choices[d.IntN(len(choices))] }

func (d dice) via() via     { return via(d.IntN(maxProviders)) }
func (d dice) name() string { return pick(d, d.names...) }

func (d dice) milliseconds(choices ...time.Duration) time.Duration {
	return pick(d, choices...) * time.Millisecond
}

func (d dice) canary() string {
	return "rollout.steps=" + pick(d, "25%:2s", "10%:1s,50%:1s", "50%:manual", "0%:manual", "0%:2s,100%:1s")
}

func (d dice) deploy(name string, images ...string) step {
	options := []string{fmt.Sprint("scale.min=", pick(d, 0, 0, 1, 2, 3))}
	choices := [][]string{
		{"", "", "", "rollout.strategy=rolling", "rollout.strategy=recreate", "rollout.observe=0", d.canary(), d.canary()},
		{"", "rollout.surge=1", "rollout.surge=50%"},
		{"", "secret=" + secretName},
	}
	// Only one function reserves memory, so that no other can keep it from running.
	if name == "a" {
		choices = append(choices, []string{"", "", "", "memory=1Gi", "memory=2Gi", "memory=2Gi", "memory=3Gi", "memory=8Gi"})
	}
	for _, choice := range choices {
		if option := pick(d, choice...); option != "" {
			options = append(options, option)
		}
	}
	return deploy(d.via(), name, pick(d, images...), options...)
}

// underCalls deploys amid enough calls for a verdict.
func (d dice) underCalls(name string, images ...string) step {
	calls, deploy := pacedCalls(name, 40*time.Millisecond, d.milliseconds(0, 100), 2*time.Second), d.deploy(name, images...)
	return newStep(func(w *world) {
		deploy.do(w)
		calls.do(w)
	}, "%s; %s", deploy.text, calls.text)
}

// action is one kind of step. A fault is left out of some histories, in which nothing is excused.
type action struct {
	weight int
	fault  bool
	step   func(dice) step
}

var actions = []action{
	{5, false, func(d dice) step { return d.deploy(d.name(), "good", "good:local", "better", "slow", "slow") }},
	{3, false, func(d dice) step { return d.deploy(d.name(), "crashes", "hangs", "absent", "erring", "exits") }},
	{2, false, func(d dice) step { return d.underCalls(d.name(), "fails", "fails", "breaks", "flaky", "better") }},
	{2, false, func(d dice) step { return steer(d.via(), d.name(), pick(d, promote, abort)) }},
	{1, false, func(d dice) step { return undo(d.via(), d.name()) }},
	{3, false, func(d dice) step { return scale(d.via(), d.name(), d.IntN(5)) }},
	{1, false, func(d dice) step { return remove(d.via(), d.name()) }},
	{1, false, func(d dice) step { return rotateSecret(d.via()) }},

	{3, false, func(d dice) step {
		return steadyCalls(d.via(), d.name(), pick(d, 1, 1, 3), d.milliseconds(150, 700), d.milliseconds(2000, 6000))
	}},
	{2, false, func(d dice) step { return burst(d.via(), d.name(), pick(d, 1, 8), d.milliseconds(0, 50, 1000)) }},
	{3, false, func(d dice) step { return burst(d.via(), d.name(), pick(d, 1, 2, 5), d.milliseconds(3000, 7000)) }},
	{1, false, func(d dice) step {
		return pacedCalls(d.name(), 300*time.Millisecond, d.milliseconds(0, 500), 2*time.Second, newest)
	}},

	{1, false, func(dice) step { return addProvider() }},
	{1, false, func(d dice) step { return stopProvider(d.via()) }},
	{1, true, func(d dice) step { return crashProvider(d.via()) }},
	{1, true, func(d dice) step { return restartProvider(d.via()) }},
	{2, true, func(d dice) step {
		return connect(d.via(), pick(d, wellConnected, memory.Faults{Lag: 50 * time.Millisecond}, memory.Faults{Lag: 5 * time.Millisecond, Loss: 0.15}, memory.Faults{Cut: true}))
	}},
	{1, true, func(d dice) step { return outage(d.milliseconds(500, 5000)) }},
	{1, true, func(d dice) step { return setNodeDown(d.IntN(3) > 0) }},
	{1, true, func(d dice) step { return setDatabaseDown(d.IntN(3) > 0) }},
	{1, true, func(d dice) step { return setImageMissing(pick(d, "good", "better"), d.IntN(4) > 0) }},
	{1, true, func(d dice) step { return crashReplica(d.name(), d.IntN(4)) }},
	{2, true, func(d dice) step { return sickenReplica(d.name(), d.IntN(4)) }},
	{1, true, func(d dice) step { return spoilReplica(d.name(), d.IntN(4)) }},
}

func randomHistory(seed uint64) history {
	d := dice{Rand: rand.New(rand.NewPCG(seed, 1))}
	d.names = pick(d, []string{"a"}, []string{"a"}, []string{"a", "a", "b"})
	h := history{seed: seed, providers: pick(d, 1, 1, 2, 2, 3), uncertainStops: d.IntN(2) == 0}

	var menu []action
	withFaults := d.IntN(3) > 0
	for _, a := range actions {
		for range a.weight {
			if withFaults || !a.fault {
				menu = append(menu, a)
			}
		}
	}
	h.steps = []step{d.deploy("a", "good"), wait(time.Second)}
	for range 12 {
		h.steps = append(h.steps, pick(d, menu...).step(d))
		if pause := d.milliseconds(0, 0, 10, 150, 400, 1000, 4000); pause > 0 {
			h.steps = append(h.steps, wait(pause))
		}
	}
	return h
}
