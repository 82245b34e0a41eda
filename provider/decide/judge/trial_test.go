package judge

import (
	"flag"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
)

var runs = flag.Int("runs", 400, "how many rollouts each row of the figures is made of")

// errorRates gives both revisions' chances of failing the nth call.
type errorRates func(n int) (oldRate, newRate float64)

func steady(oldRate, newRate float64) errorRates {
	return func(int) (float64, float64) { return oldRate, newRate }
}

type rollout struct {
	rates            errorRates
	providers, calls int
	// alone removes the old replicas, after 64 calls to each provider.
	alone bool
	// deaf providers hear nothing of each other, as when calls come faster than reports.
	deaf bool
}

// run returns how many calls were made and how many failed at the new revision, and whether it was rolled back.
func (r rollout) run(random *rand.Rand) (calls, failed int, rolledBack bool) {
	trials := make([]Trial, r.providers)
	for i := range trials {
		trials[i].Rules = Rules{Share: 1, Stages: 1}
		for oldRate, _ := r.rates(0); trials[i].Baseline.Calls < 64; {
			trials[i].Baseline.Add(random.Float64() < oldRate)
		}
	}
	now := time.Unix(1e9, 0)
	for calls = 1; calls <= r.calls; calls++ {
		trial := &trials[random.IntN(len(trials))]
		chance := trial.Chance(now, !r.alone)
		a := Assignment{New: random.Float64() < chance, Chance: chance, Alone: r.alone}
		if r.alone && !a.New {
			continue
		}
		rate, newRate := r.rates(calls)
		if a.New {
			rate = newRate
		}
		status := 200
		if random.Float64() < rate {
			if status = 500; a.New {
				failed++
			}
		}
		trial.Begin(now, a)
		if trial.End(now, a, status, 0); status == 200 || r.deaf {
			continue
		}
		var sum Evidence
		for i := range trials {
			sum = sum.Plus(trials[i].Evidence(now))
		}
		if sum.Worse(1) {
			return calls, failed, true
		}
	}
	return calls, failed, false
}

// figures returns the share that was rolled back, and the sorted calls and failures of all runs.
func (r rollout) figures() (rolledBack float64, calls, failed []int) {
	random := rand.New(rand.NewPCG(1, uint64(r.providers)))
	for range *runs {
		made, lost, back := r.run(random)
		if calls, failed = append(calls, made), append(failed, lost); back {
			rolledBack += 1 / float64(*runs)
		}
	}
	slices.Sort(calls)
	slices.Sort(failed)
	return rolledBack, calls, failed
}

func TestRevisionThatIsNoWorseIsRarelyRolledBack(t *testing.T) {
	cases := map[string]errorRates{
		"0%": steady(0, 0), "1%": steady(0.01, 0.01), "5%": steady(0.05, 0.05), "20%": steady(0.2, 0.2),
		"33%": steady(0.33, 0.33), "50%": steady(0.5, 0.5), "a fix": steady(1, 0.05),
		"an outage that comes and goes": func(n int) (float64, float64) { return float64(n / 100 % 2), float64(n / 100 % 2) },
	}
	for name, rates := range cases {
		for _, r := range []rollout{{providers: 1}, {providers: 3}, {providers: 1, alone: true}} {
			if r.rates, r.calls = rates, 2000; r.alone && name == "an outage that comes and goes" {
				continue // With no old replica there is nothing to share the blame.
			}
			rolledBack, _, _ := r.figures()
			if t.Logf("%s, %d providers, alone %v: %.2f%% rolled back", name, r.providers, r.alone, 100*rolledBack); rolledBack >= 0.01 {
				t.Fail()
			}
		}
	}
}

func TestWorseRevisionIsCaught(t *testing.T) {
	for _, c := range []struct {
		oldRate, newRate float64
		mostCalls        int
	}{{0, 1, 30}, {0, 0.2, 140}, {0, 0.05, 550}, {0.33, 1, 200}, {0.05, 0.2, 900}} {
		rolledBack, calls, failed := rollout{rates: steady(c.oldRate, c.newRate), providers: 1, calls: 20000}.figures()
		median, most := len(calls)/2, len(calls)*95/100
		t.Logf("%v against %v: %.1f%% caught; calls: median %d, 95%% within %d; failed: median %d, 95%% within %d",
			c.newRate, c.oldRate, 100*rolledBack, calls[median], calls[most], failed[median], failed[most])
		if rolledBack < 0.95 || calls[median] > c.mostCalls {
			t.Fail()
		}
	}
}

func TestBrokenRevisionFailsFewCallsAtProvidersThatHearNothingOfEachOther(t *testing.T) {
	for _, alone := range []bool{false, true} {
		if _, _, failed := (rollout{rates: steady(0, 1), providers: 3, calls: 1000, alone: alone, deaf: true}).figures(); slices.Max(failed) > 15 {
			t.Errorf("alone %v: up to %d calls failed", alone, slices.Max(failed))
		}
	}
}

func TestCallsThatSayNothingCountForNothing(t *testing.T) {
	trial, now := Trial{Rules: Rules{Share: 1, Stages: 1}}, time.Unix(1e9, 0)
	for _, status := range []int{0, 404, 429, 499} {
		a := Assignment{New: true, Chance: 0.2}
		trial.Begin(now, a)
		trial.End(now, a, status, 0)
	}
	if e := trial.Evidence(now); e != (Evidence{}) || trial.Chance(now, true) != 1 {
		t.Errorf("the evidence is %+v", e)
	}
}

func TestP99IsAtMostAQuarterTooHigh(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var halves [2]Calls
		times := make([]time.Duration, 1+random.IntN(500))
		for i := range times {
			times[i] = time.Duration(10+random.Int64N(1<<random.IntN(30))) * time.Microsecond
			halves[i%2].Add(false, times[i])
		}
		slices.Sort(times)
		if got, want := halves[0].Plus(halves[1]).P99(), times[len(times)-1-len(times)/100]; got < want || got > want*5/4 {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
}
