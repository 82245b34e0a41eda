package timetable

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	everyHour = 1<<24 - 1
	// changeReach is more than any zone's offset, and than any change of it.
	changeReach = 26 * time.Hour
)

// NextTick returns a schedule's first tick after that time, or zero if it has none in five years. Intervals count from origin.
func NextTick(schedule *spec.Schedule, origin, after time.Time) (next time.Time) {
	for _, rule := range schedule.Rules {
		if rule.Every > 0 {
			next = earlier(next, origin.Add((max(after.Sub(origin), 0)/rule.Every+1)*rule.Every))
		} else {
			next = earlier(next, nextOnCalendar(rule, after))
		}
	}
	return next.UTC()
}

func nextOnCalendar(rule spec.Rule, after time.Time) (next time.Time) {
	// If the clocks are about to go back, readings that have passed will come again.
	reading := after.UTC().Add(min(offset(rule.Zone, after), offset(rule.Zone, after.Add(changeReach))))
	for {
		if reading = rule.Calendar.Next(reading); reading.IsZero() {
			return next
		}
		ticks := ticksAt(rule, reading)
		if i := slices.IndexFunc(ticks, after.Before); i == 0 {
			return earlier(next, ticks[0])
		} else if i > 0 {
			next = earlier(next, ticks[i])
		}
	}
}

// ticksAt returns the ticks for one reading of the clocks, in order. A rule for every hour keeps its pace through
// a clock change. Any other ticks once: the first time that the clocks show the reading, or when they jump past it.
func ticksAt(rule spec.Rule, reading time.Time) []time.Time {
	before, after := offset(rule.Zone, reading.Add(-changeReach)), offset(rule.Zone, reading.Add(changeReach))
	var shown []time.Time
	for _, ahead := range slices.Compact([]time.Duration{before, after}) {
		if instant := reading.Add(-ahead); offset(rule.Zone, instant) == ahead {
			shown = append(shown, instant)
		}
	}
	switch {
	case rule.Calendar.Hour&everyHour == everyHour:
		return shown
	case len(shown) > 0:
		return shown[:1]
	}
	jump, _ := reading.Add(-before).In(rule.Zone).ZoneBounds()
	return []time.Time{jump}
}

func offset(zone *time.Location, at time.Time) time.Duration {
	_, seconds := at.In(zone).Zone()
	return time.Duration(seconds) * time.Second
}

// earlier takes zero for never.
func earlier(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}
