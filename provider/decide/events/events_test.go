package events

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var began = time.Date(2026, 1, 31, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return began.Add(time.Duration(n) * time.Minute) }

func function() *record.Function {
	return &record.Function{
		UID: "u", Replicas: 1, Observed: 1, Serving: "w", Target: "w", Workloads: []record.Workload{{ID: "w", Revision: 1}},
		Revisions: []record.Revision{{Number: 1, CreatedAt: began, Spec: &spec.Spec{Image: "one"}}},
	}
}

func story(list []report.Event) string {
	var parts []string
	for _, e := range list {
		parts = append(parts, strings.TrimSpace(fmt.Sprintf("%dx %s %s", e.Count, e.Message, e.Detail)))
	}
	return strings.Join(parts, "; ")
}

// Providers look at a platform that forgets, and write whenever they like. Some writes are made twice.
func TestEachExitCountsOnceWhoeverSeesIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		f, w, exits := function(), orchestrators.Workload{ID: "w"}, 0
		var history *record.Events
		var seen [3]orchestrators.Workload
		var batches [3]Batch
		scales := 0
		write := func(p int) {
			batches[p].ID = fmt.Sprint(p, "-", exits, "-", scales)
			for range rapid.IntRange(1, 2).Draw(t, "tries") {
				history, _ = Merge(history, f, &batches[p], minute(exits))
			}
			batches[p] = Batch{}
		}
		for range rapid.IntRange(1, 40).Draw(t, "steps") {
			exits++
			exit := orchestrators.Exit{At: minute(exits), Serial: int64(exits), Slot: rapid.IntRange(0, 2).Draw(t, "slot"), Fault: orchestrators.Fault{Kind: orchestrators.Exited}}
			w.Exits = append(slices.Clone(w.Exits[max(0, len(w.Exits)-4):]), exit)
			for p := range seen {
				for _, s := range Exits(seen[p], w, &f.Revisions[0]) {
					batches[p].Sight(s)
				}
				if seen[p] = w; rapid.Bool().Draw(t, "scales") {
					scales++
					batches[p].Add(newEvent(report.Scaled, minute(exits), 1, "scaled"))
				}
				if rapid.Bool().Draw(t, "writes") {
					write(p)
				}
			}
		}
		counts := map[report.EventKind]int{}
		for p := range seen {
			write(p)
		}
		for _, e := range history.List {
			counts[e.Kind] += e.Count
		}
		if counts[report.Exited] != exits || counts[report.Scaled] != scales || counts[report.Deployed] != 1 || len(history.List) > 3 {
			t.Fatalf("after %d exits and %d scales: %s", exits, scales, story(history.List))
		}
	})
}

func TestWhatFoldsIntoACount(t *testing.T) {
	var b Batch
	for _, at := range []int{1, 50, 30, 100, 200, 202} {
		b.Add(newEvent(report.Woke, minute(at), 1, "woke"))
		if at == 200 {
			b.Add(newEvent(report.Deployed, minute(201), 2, "deployed"))
		}
	}
	if got := story(b.own); got != "4x woke; 1x woke; 1x deployed; 1x woke" || !b.own[0].FirstAt.Equal(minute(1)) || !b.own[0].At.Equal(minute(100)) {
		t.Errorf("got %s: %+v", got, b.own[0])
	}
}

func TestScalingPushesNoCrashOut(t *testing.T) {
	var b Batch
	b.Add(newEvent(report.Exited, began, 1, "exited"))
	for n := range 3 * MaxEvents {
		b.Add(newEvent(report.Autoscaled, minute(n), 1, fmt.Sprint("autoscaled to ", n)))
	}
	if len(b.own) != MaxEvents || b.own[0].Kind != report.Exited || !b.own[MaxEvents-1].At.Equal(minute(3*MaxEvents-1)) {
		t.Errorf("got %s", story(b.own))
	}
}

func TestTheWorstHistoryFitsARecordWithItsOutputs(t *testing.T) {
	random := rand.NewChaCha8([32]byte{})
	noise := func(bytes int) []byte {
		text := make([]byte, bytes)
		must.Value(random.Read(text))
		return text
	}
	history := &record.Events{}
	for n := range spec.MaxReplicas {
		history.Slots = append(history.Slots, record.SlotMark{Workload: "w", Slot: n, At: began.Add(time.Duration(random.Uint64() >> 20)), Exit: int64(random.Uint64())})
	}
	for n := range MaxEvents {
		history.List = append(history.List, newEvent(report.StartFailed, minute(n), 1, fmt.Sprintf("%x", noise(maxText))))
	}
	for n := range 7 {
		history.Revisions = append(history.Revisions, record.RevisionMark{Number: n, Output: &report.LastOutput{Text: noise(4 << 10)}})
	}
	must.OK(t, Fit(history, orchestrators.MaxRecordBytes))
	if size := len(must.Value(record.Encode(history))); size > orchestrators.MaxRecordBytes || history.Revisions[0].Output == nil || len(history.List) < keptOutputs {
		t.Errorf("it takes %d bytes, with %d events", size, len(history.List))
	}
}

func TestAReplicaThatThePlatformEndsAsUnhealthyIsToldOnce(t *testing.T) {
	f, replica := function(), orchestrators.Replica{ID: "a"}
	healthy := orchestrators.Workload{ID: "w"}
	ended := orchestrators.Workload{ID: "w", Exits: []orchestrators.Exit{{Replica: "a", At: minute(2), Serial: 1, Fault: orchestrators.Fault{Kind: orchestrators.Unhealthy}}}}
	sick, exit := Sick(healthy, replica, 1, "", minute(1)), Exits(healthy, ended, &f.Revisions[0])[0]
	for _, order := range [][]Sighting{{sick, sick, exit}, {exit, sick}, {sick, exit, sick}} {
		var history *record.Events
		for _, s := range order {
			history, _ = Merge(history, f, &Batch{sightings: []Sighting{s}}, minute(3))
		}
		if len(history.List) != 2 || history.List[1].Count != 1 {
			t.Errorf("got %s", story(history.List))
		}
	}
}

func TestWhatWritesAmountTo(t *testing.T) {
	canary := function()
	steps := []spec.Step{{Percent: 5}, {Percent: 50}}
	canary.Revisions = append(canary.Revisions, record.Revision{Number: 2, Spec: &spec.Spec{Rollout: spec.Rollout{Steps: steps}}})
	canary.Workloads = append(canary.Workloads, record.Workload{ID: "new", Revision: 2})
	canary.Target, canary.Rollout.Trial.On = "new", true
	edited := func(f *record.Function, edit func(*record.Function)) *record.Function {
		next := f.Clone()
		edit(next)
		return next
	}
	promoted := edited(canary, func(f *record.Function) { f.Promote(began) })
	basis := scaling.State{Policy: spec.Scaling{Target: 50, SleepAfter: time.Minute}, Load: scaling.Load{RPS: 132}}
	scaledTo := func(count int) []report.Event {
		return OfPlan(function(), rollout.Plan{Function: edited(function(), func(f *record.Function) { f.Replicas = count })}, basis, began)
	}
	for want, got := range map[string][]report.Event{
		"1x autoscaled from 1 to 3 132.0 calls a second, with a target of 50 for each replica": scaledTo(3),
		"1x slept no call for 1m0s": scaledTo(0),
		"":                          scaledTo(1),
		"1x rollout started: why step 1 of 2, with 5% of calls": OfPlan(function(), rollout.Plan{Function: canary, Started: "why"}, basis, began),
		"1x rollout moved on to step 2 of 2, with 50% of calls": OfPlan(canary, rollout.Plan{Function: promoted}, basis, began),
		"1x rollout promoted step 2 of 2, with 50% of calls":    OfRequest(canary, promoted, "ci", began),
		"1x rollout aborted": OfRequest(canary, edited(canary, func(f *record.Function) { f.Rollout.Aborted = true }), "ci", began),
	} {
		if story(got) != want {
			t.Errorf("got %q, want %q", story(got), want)
		}
	}
}

func historyOf(looks ...[]orchestrators.Exit) (history *record.Events) {
	f := function()
	for _, exits := range looks {
		var b Batch
		for _, s := range Exits(orchestrators.Workload{}, orchestrators.Workload{ID: "w", Exits: exits}, &f.Revisions[0]) {
			b.Sight(s)
		}
		history, _ = Merge(history, f, &b, minute(1))
	}
	return history
}

func TestAKillThatIsLearntLateIsStillTold(t *testing.T) {
	as := func(kind orchestrators.FaultKind) []orchestrators.Exit {
		return []orchestrators.Exit{{At: minute(1), Serial: 1, Fault: orchestrators.Fault{Kind: kind, ExitCode: 1}}}
	}
	history := historyOf(as(orchestrators.Exited), as(orchestrators.OutOfMemory), as(orchestrators.OutOfMemory), as(orchestrators.Exited))
	if got := story(history.List); !strings.Contains(got, "1x a replica ended with exit code 1; 1x a replica ran out of memory") || history.Slots[0].Restarts != 1 {
		t.Errorf("%d restarts: %s", history.Slots[0].Restarts, got)
	}
}

func TestStartFailuresFoldThoughTheirTextsDiffer(t *testing.T) {
	var exits []orchestrators.Exit
	for n := range 3 {
		exits = append(exits, orchestrators.Exit{At: minute(1), Serial: int64(n + 1), Fault: orchestrators.Fault{Kind: orchestrators.OtherFault, Detail: fmt.Sprint("container ", n)}})
	}
	if got := story(historyOf(exits).List); !strings.HasSuffix(got, "3x a replica could not start container 2") {
		t.Error(got)
	}
}
