package scaling

import (
	"math"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var epoch = time.Unix(1e9, 0)

func TestCountFollowsTheLoad(t *testing.T) {
	policy := spec.Scaling{Min: 1, Max: 5, Metric: spec.RPS, Target: 45, DownWindow: time.Minute, SleepAfter: 10 * time.Minute}
	state, scaler := State{Policy: policy}, Scaler{}
	for _, step := range []struct {
		second int
		load   Load
		held   bool
		want   int
	}{
		{0, Load{}, false, 0},
		{1, Load{}, true, 1},
		{2, Load{RPS: 45.1}, false, 1},
		{3, Load{RPS: 100}, false, 3},
		{4, Load{RPS: 1e6}, false, 5},
		{30, Load{RPS: 50}, false, 5},
		{64, Load{}, false, 2},
		{90, Load{}, false, 1},
		{600, Load{Idle: 9 * time.Minute}, false, 1},
		{660, Load{Idle: 10 * time.Minute}, false, 0},
	} {
		now := epoch.Add(time.Duration(step.second) * time.Second)
		state.Load, state.Held = step.load, step.held
		got := scaler.Decide(now, state)
		if got != step.want {
			t.Fatalf("at %ds with %+v the count is %d, want %d", step.second, step.load, got, step.want)
		}
		if got > state.Replicas {
			state.ScaledAt = now
		}
		state.Replicas = got
	}
}

func TestCountNeverFallsBelowWhatTheWindowAskedFor(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		policy := spec.Scaling{Min: rapid.IntRange(1, 3).Draw(t, "min"), Max: 10, Metric: spec.Capacity, Target: 1, DownWindow: 10 * time.Second}
		state, scaler := State{Policy: policy, Replicas: rapid.IntRange(policy.Min, policy.Max).Draw(t, "replicas")}, Scaler{}
		// A new scaler, or one that is uncertain, must take the load to be what the count says.
		floors := []int{state.Replicas}
		for second := range 60 {
			load := rapid.IntRange(0, 12).Draw(t, "load")
			state.Load.Concurrency, state.Uncertain = float64(load), rapid.IntRange(0, 30).Draw(t, "luck") == 0
			floor := min(max(load, policy.Min), policy.Max)
			if state.Uncertain {
				floor = max(floor, state.Replicas)
			}
			floors = append(floors, floor)
			state.Replicas = scaler.Decide(epoch.Add(time.Duration(second)*time.Second), state)
			for _, floor := range floors[max(0, len(floors)-10):] {
				if state.Replicas < floor || state.Replicas > policy.Max {
					t.Fatalf("the count is %d after %v", state.Replicas, floors)
				}
			}
		}
	})
}

func TestMeterShowsAStepWithinTwoSeconds(t *testing.T) {
	var meter Meter
	var rps, concurrency float64
	for at := -5 * time.Second; at <= 1500*time.Millisecond; at += Interval {
		loaded := max(at, 0)
		rps, concurrency = meter.Read(Totals{At: epoch.Add(at), Calls: uint64(200 * loaded.Seconds()), OpenTime: 3 * loaded})
	}
	if math.Abs(rps-200) > 1 || math.Abs(concurrency-3) > 0.01 {
		t.Errorf("got %v calls a second and %v at once, want 200 and 3", rps, concurrency)
	}
}

func TestBacklogRaisesTheCountWhateverTheMetric(t *testing.T) {
	for _, metric := range []spec.Metric{spec.RPS, spec.Capacity} {
		policy := spec.Scaling{Min: 1, Max: 20, Metric: metric, Target: 45}
		for concurrency, want := range map[float64]int{0.5: 1, 2: 1, 5: 3, 100: 20} {
			state := State{Policy: policy, Replicas: 1, MaxInflight: 2, Load: Load{RPS: 1, Concurrency: concurrency}}
			if got := new(Scaler).Decide(epoch, state); got != want {
				t.Errorf("%s: %v calls at once ask for %d replicas, want %d", metric, concurrency, got, want)
			}
		}
	}
}

func TestBacklogAtOneProviderCountsAgainstItsShare(t *testing.T) {
	state := State{Policy: spec.Scaling{Min: 1, Max: 20, Target: 45}, Replicas: 1, MaxInflight: 10, Senders: 2, Busiest: 50, Load: Load{Concurrency: 50.1}}
	if got := new(Scaler).Decide(epoch, state); got != 10 {
		t.Errorf("50 calls at a provider that sends each replica 5 ask for %d replicas", got)
	}
}

func TestABacklogScalesUp(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		metric             spec.Metric
		calls, concurrency int
		age                time.Duration
		want               int
	}{
		{spec.Queue, 35, 1, 0, 4},
		{spec.Queue, 0, 50, 0, 1},
		{spec.Queue, 1000, 50, 0, 20},
		{spec.RPS, 100, 50, time.Second, 1},
		{spec.RPS, 100, 50, backlogPatience, 10},
		{spec.Capacity, 100, 3, backlogPatience, 3},
		{spec.RPS, 50, 50, time.Hour, 1},
	} {
		got := new(Scaler).Decide(now, State{
			Policy: spec.Scaling{Min: 1, Max: 20, Metric: c.metric, Target: 10}, Replicas: 1,
			Backlog: Backlog{Calls: c.calls, Since: now.Add(-c.age), Concurrency: c.concurrency},
		})
		if got != c.want {
			t.Errorf("%+v: got %d", c, got)
		}
	}
}
