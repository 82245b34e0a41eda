package scaling

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func TestCountFollowsCPU(t *testing.T) {
	policy := spec.Scaling{Min: 1, Max: 5, Metric: spec.CPU, Target: 200, DownWindow: time.Minute, SleepAfter: 10 * time.Minute}
	state, scaler := State{Policy: policy, Replicas: 1, Backlog: Backlog{Calls: 5000, Since: epoch.Add(-time.Hour), Concurrency: 10}}, Scaler{}
	for _, step := range []struct {
		second int
		cpu    CPU
		load   Load
		want   int
	}{
		{0, CPU{200, true}, Load{RPS: 1e6, Concurrency: 1e3}, 1},
		{1, CPU{450, true}, Load{}, 3},
		{2, CPU{700, false}, Load{}, 4}, // What is known is enough to go up.
		{100, CPU{0, false}, Load{}, 4},
		{159, CPU{0, true}, Load{}, 4},
		{160, CPU{250, true}, Load{}, 2},
		{900, CPU{0, false}, Load{Idle: 10 * time.Minute}, 0}, // Sleep goes by calls alone.
	} {
		now := epoch.Add(time.Duration(step.second) * time.Second)
		state.CPU, state.Load = step.cpu, step.load
		got := scaler.Decide(now, state)
		if got != step.want {
			t.Fatalf("at %ds with %+v the count is %d, want %d", step.second, step.cpu, got, step.want)
		}
		if got > state.Replicas {
			state.ScaledAt = now
		}
		state.Replicas = got
	}
}

func TestMissingFiguresNeverScaleDown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		window := rapid.IntRange(0, 10).Draw(t, "window")
		policy := spec.Scaling{Min: 1, Max: 10, Metric: spec.CPU, Target: 100, DownWindow: time.Duration(window) * time.Second}
		state, scaler, missedAt := State{Policy: policy, Replicas: rapid.IntRange(1, 10).Draw(t, "replicas")}, Scaler{}, -100
		for second := range 60 {
			state.CPU = CPU{MilliCPU: rapid.Float64Range(0, 1200).Draw(t, "cpu"), Complete: rapid.IntRange(0, 9).Draw(t, "luck") > 0}
			if !state.CPU.Complete {
				missedAt = second
			}
			count := scaler.Decide(epoch.Add(time.Duration(second)*time.Second), state)
			if count < state.Replicas && second-missedAt < max(window, 1) {
				t.Fatalf("it fell from %d to %d at %ds, and figures were missing at %ds", state.Replicas, count, second, missedAt)
			}
			state.Replicas = count
		}
	})
}
