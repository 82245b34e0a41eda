package timetable

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// served returns a function whose revisions have each served in turn.
func served(schedules ...string) *record.Function {
	f := &record.Function{UID: "one", Serving: "w", Workloads: []record.Workload{{ID: "w", Revision: len(schedules)}}}
	for i, schedule := range schedules {
		f.Revisions = append(f.Revisions, record.Revision{Number: i + 1, Spec: specOf(schedule), Proven: true})
	}
	return f
}

func planOf(schedules ...string) *Plan { return must.Value(PlanOf(served(schedules...))) }

func TestTheRevisionThatServesDecides(t *testing.T) {
	f := served("@daily")
	f.Accept(record.Revision{Spec: specOf("@hourly")}, time.Time{})
	if plan := must.Value(PlanOf(f)); plan.Schedule.String() != "@daily" {
		t.Errorf("during a rollout the schedule is %s", plan.Schedule)
	}
	if plan := must.Value(PlanOf(f.Tombstone())); plan != nil {
		t.Errorf("a deleted function has %s", plan.Schedule)
	}
}

func TestOnlyAnUnbrokenScheduleContinues(t *testing.T) {
	state := planOf("@daily").Begin(State{}, at("2027-01-01 10:00Z"))
	failedBetween, recreated := served("@daily", "@hourly", "@daily"), served("@daily")
	failedBetween.Revisions[1].Proven, recreated.UID = false, "two"
	for name, c := range map[string]struct {
		function *record.Function
		want     bool
	}{
		"spelt otherwise":     {served("@daily", " @Daily;"), true},
		"a failed change":     {failedBetween, true},
		"changed":             {served("@daily", "@hourly"), false},
		"removed, then back":  {served("@daily", "", "@daily"), false},
		"deleted, then again": {recreated, false},
	} {
		if got := must.Value(PlanOf(c.function)).Continues(state); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestAChangedScheduleRunsNothingFromThePast(t *testing.T) {
	old, next := planOf("@hourly"), planOf("@hourly", "0,30 * * * *")
	state, _ := old.Claim(old.Begin(State{}, at("2027-01-01 09:10Z")), at("2027-01-01 10:00Z"))
	for changed, want := range map[string]string{
		"2027-01-01 15:10Z": "2027-01-01 15:30Z",
		// This provider's clock is behind that of the one which ran the last tick.
		"2027-01-01 09:59Z": "2027-01-01 10:30Z",
	} {
		if begun := next.Begin(state, at(changed)); !next.Next(begun).Equal(at(want)) || begun.Last != state.Last {
			t.Errorf("changed at %s: next is %s, with %+v", changed, next.Next(begun), begun)
		}
	}
}

func TestWakeAt(t *testing.T) {
	for schedule, want := range map[string]time.Duration{"@daily": time.Minute, "* * * * *": 20 * time.Second, "@every 6s": 2 * time.Second} {
		plan := planOf(schedule)
		state := plan.Begin(State{}, at("2027-01-01 10:00Z"))
		if got := plan.Next(state).Sub(plan.WakeAt(state)); got != want {
			t.Errorf("%s is woken %s ahead, want %s", schedule, got, want)
		}
	}
}

// Providers look at uneven times, by clocks that differ and are set back.
func TestEachTickBelongsToOneRunThatIsNotEarly(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone, change := clockChange(t)
		plan := planOf("TZ=" + zone.String() + " " + rapid.SampledFrom([]string{"30 2 * * *", "@hourly", "*/20 0-3 * * *; @every 95m"}).Draw(t, "schedule"))
		origin := change.Add(-5 * time.Hour)
		state, now, latest := plan.Begin(State{}, origin), origin, origin
		ticks := ticksBetween(plan.Schedule, origin, origin.Add(200*time.Hour))
		for _, seconds := range rapid.SliceOfN(rapid.IntRange(-3600, 3*3600), 10, 50).Draw(t, "steps") {
			now = now.Add(time.Duration(seconds) * time.Second)
			next, claimed := plan.Claim(state, now)
			first := ticks[slices.IndexFunc(ticks, latest.Before)]
			if claimed == first.After(now) || claimed && !next.Last.Due.Equal(first) {
				t.Fatalf("at %s, with %s the first tick without a run: %v, %+v", now, first, claimed, next.Last)
			}
			if state = next; now.After(latest) {
				latest = now
			}
		}
	})
}
