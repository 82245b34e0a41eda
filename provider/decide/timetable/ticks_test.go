package timetable

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func specOf(schedule string) *spec.Spec {
	if schedule == "" {
		return &spec.Spec{}
	}
	return &spec.Spec{Sent: spec.Sent{Annotations: map[string]string{"topic": spec.CronTopic, "schedule": schedule}}}
}

func parse(schedule string) *spec.Schedule { return must.Value(specOf(schedule).Schedule()) }

func at(text string) time.Time { return must.Value(time.Parse("2006-01-02 15:04Z07", text)) }

func ticksBetween(schedule *spec.Schedule, from, to time.Time) (ticks []time.Time) {
	for tick := NextTick(schedule, from, from); !tick.After(to); tick = NextTick(schedule, from, tick) {
		ticks = append(ticks, tick)
	}
	return ticks
}

func TestTicks(t *testing.T) {
	for _, c := range []struct{ schedule, from, want string }{
		{"TZ=Europe/Berlin 30 2 * * *", "2027-03-27 00:00+01", "2027-03-27 02:30+01, 2027-03-28 03:00+02, 2027-03-29 02:30+02"},
		{"TZ=Europe/Berlin 30 2 * * *", "2027-10-30 12:00+02", "2027-10-31 02:30+02, 2027-11-01 02:30+01"},
		{"TZ=Europe/Berlin 0,30 2,3 * * *", "2027-03-28 00:00+01", "2027-03-28 03:00+02, 2027-03-28 03:30+02, 2027-03-29 02:00+02"},
		{"TZ=Europe/Berlin 30 * * * *", "2027-03-28 01:00+01", "2027-03-28 01:30+01, 2027-03-28 03:30+02"},
		{"TZ=Europe/Berlin 30 * * * *", "2027-10-31 02:00+02", "2027-10-31 02:30+02, 2027-10-31 02:30+01, 2027-10-31 03:30+01"},
		{"TZ=America/Santiago @daily", "2024-09-07 12:00-04", "2024-09-08 01:00-03, 2024-09-09 00:00-03"},
		{"0 0 29 2 *", "2027-01-01 00:00Z", "2028-02-29 00:00Z, 2032-02-29 00:00Z"},
		{"0 0 1 * mon", "2027-03-28 00:00Z", "2027-03-29 00:00Z, 2027-04-01 00:00Z, 2027-04-05 00:00Z"},
		{"@every 7h; @daily; TZ=Asia/Tokyo 0 9 * * *", "2027-01-01 10:00Z", "2027-01-01 17:00Z, 2027-01-02 00:00Z, 2027-01-02 07:00Z"},
	} {
		var want []time.Time
		for text := range strings.SplitSeq(c.want, ", ") {
			want = append(want, at(text))
		}
		if diff := cmp.Diff(want, ticksBetween(parse(c.schedule), at(c.from), want[len(want)-1])); diff != "" {
			t.Errorf("%s from %s:\n%s", c.schedule, c.from, diff)
		}
	}
}

// These change by half an hour, an hour, two hours or a day; at midnight; and in either half of the year.
var zones = []string{
	"Europe/Berlin", "Europe/Dublin", "America/New_York", "America/St_Johns", "America/Santiago", "America/Havana", "America/Nuuk",
	"Australia/Lord_Howe", "Pacific/Chatham", "Pacific/Apia", "Africa/Casablanca", "Africa/Cairo", "Antarctica/Troll", "Asia/Kathmandu",
}

// clockChange draws a zone, and a time at which its clocks change if they ever do.
func clockChange(t *rapid.T) (*time.Location, time.Time) {
	zone := must.Value(time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone")))
	month := time.Date(2011, time.Month(rapid.IntRange(1, 40*12).Draw(t, "month")), 1, 0, 0, 0, 0, zone)
	if _, end := month.ZoneBounds(); !end.IsZero() {
		return zone, end.UTC().Truncate(time.Minute)
	}
	return zone, month.UTC()
}

// watchClock finds the ticks by looking at the zone's clock every minute.
func watchClock(zone *time.Location, minutes, hours []int, from, to time.Time) (ticks []time.Time) {
	read := func(instant time.Time) time.Time {
		local := instant.In(zone)
		return time.Date(local.Year(), local.Month(), local.Day(), local.Hour(), local.Minute(), 0, 0, time.UTC)
	}
	matches := func(reading time.Time) bool {
		return slices.Contains(minutes, reading.Minute()) && (hours == nil || slices.Contains(hours, reading.Hour()))
	}
	highest := read(from)
	for now := from.Add(time.Minute); !now.After(to); now = now.Add(time.Minute) {
		reading, due := read(now), false
		for highest.Before(reading) {
			highest = highest.Add(time.Minute)
			due = due || matches(highest)
		}
		if hours == nil && matches(reading) || hours != nil && due {
			ticks = append(ticks, now)
		}
	}
	return ticks
}

func list(numbers []int) string {
	if numbers == nil {
		return "*"
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(numbers), "[]"), " ", ",")
}

func TestTicksAroundAnyClockChangeAreThoseOfOneWhoWatchesTheClock(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone, change := clockChange(t)
		minutes := rapid.SliceOfN(rapid.IntRange(0, 59), 1, 4).Draw(t, "minutes")
		hours := rapid.OneOf(rapid.Just[[]int](nil), rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 2, 3, 12, 22, 23}), 1, 4)).Draw(t, "hours")
		schedule := parse(fmt.Sprintf("TZ=%s %s %s * * *", zone, list(minutes), list(hours)))

		from, to := change.Add(-30*time.Hour), change.Add(60*time.Hour)
		want := watchClock(zone, minutes, hours, from, to)
		if diff := cmp.Diff(want, ticksBetween(schedule, from, to)); diff != "" {
			t.Fatalf("%s around %s:\n%s", schedule, change, diff)
		}
		// A provider may ask at any moment, and not only at a tick.
		for after := change.Add(-150*time.Minute + time.Millisecond); after.Before(change.Add(150 * time.Minute)); after = after.Add(10 * time.Minute) {
			if got, want := NextTick(schedule, from, after), want[slices.IndexFunc(want, after.Before)]; !got.Equal(want) {
				t.Fatalf("%s after %s: got %s, want %s", schedule, after, got, want)
			}
		}
	})
}

func TestADailyJobRunsOnceForEachDayOfAYear(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone := must.Value(time.LoadLocation(rapid.SampledFrom(zones).Draw(t, "zone")))
		hour, minute := rapid.SampledFrom([]int{0, 1, 2, 3, 23}).Draw(t, "hour"), rapid.IntRange(0, 59).Draw(t, "minute")
		first := time.Date(rapid.IntRange(2024, 2050).Draw(t, "year"), 1, 10, hour, minute, 0, 0, zone)
		ticks := ticksBetween(parse(fmt.Sprintf("TZ=%s %d %d * * *", zone, minute, hour)), first, first.AddDate(0, 0, 365))
		if len(ticks) != 365 {
			t.Fatalf("%d runs", len(ticks))
		}
		for day, tick := range ticks {
			if off := tick.Sub(first.AddDate(0, 0, day+1)).Abs(); off > 2*time.Hour {
				t.Fatalf("the run at %s is %s from its time", tick.In(zone), off)
			}
		}
	})
}
