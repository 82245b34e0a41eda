// Package events decides what a function's history of events says: what a change
// or a sight of the cluster amounts to, what is a repeat, and what gives way.
package events

import (
	"cmp"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

const (
	// MaxEvents bounds a function's history. Once it is full, routine events keep only keptRoutine places.
	MaxEvents   = 100
	keptRoutine = 30
	// keptOutputs is how many of the latest events keep their replica's lines.
	keptOutputs = 10
	// repeatWithin is the longest pause after which an event is still a repeat.
	repeatWithin = time.Hour
	maxText      = 400
)

// routine reports whether the event is one that load brings all day.
func routine(e report.Event) bool {
	return e.Kind == report.Autoscaled || e.Kind == report.Slept || e.Kind == report.Woke
}

func ofRollout(e report.Event) bool {
	return e.Kind == report.RolloutStarted || e.Kind == report.RolloutComplete || e.Kind == report.RolloutFailed
}

// divides reports whether what comes after the event must be told apart from what came before.
func divides(e report.Event) bool {
	return e.Kind == report.Deployed || e.Kind == report.Undone || e.Kind == report.RolloutFailed
}

// repeated returns the index of the event that e repeats, or -1. Another provider's e may be the older of the two.
func repeated(list []report.Event, e report.Event) int {
	for i, known := range slices.Backward(list) {
		if known.Kind != e.Kind || known.Revision != e.Revision || known.Author != e.Author || known.Message != e.Message {
			continue
		}
		// The pause between the two, which is negative if they overlap.
		from, to := slices.MinFunc([]time.Time{known.At, e.At}, time.Time.Compare), slices.MaxFunc([]time.Time{known.FirstAt, e.FirstAt}, time.Time.Compare)
		divided := !ofRollout(e) && slices.ContainsFunc(list, func(other report.Event) bool {
			return divides(other) && other.At.After(from) && other.At.Before(to)
		})
		if to.Sub(from) <= repeatWithin && !divided {
			return i
		}
	}
	return -1
}

// fold adds e to a list that is in the order of time, and returns where it is.
func fold(list []report.Event, e report.Event) ([]report.Event, *report.Event) {
	if i := repeated(list, e); i >= 0 {
		known := list[i]
		list = slices.Delete(list, i, i+1)
		older := known
		if e.At.Before(known.At) {
			older, e = e, known
		}
		e.ID, e.Count, e.Output = known.ID, e.Count+older.Count, cmp.Or(e.Output, older.Output)
		if older.FirstAt.Before(e.FirstAt) {
			e.FirstAt = older.FirstAt
		}
	}
	at := len(list)
	for at > 0 && follows(list[at-1], e) {
		at--
	}
	list = slices.Insert(list, at, e)
	return list, &list[at]
}

// follows puts a sick replica before the rollout that it starts in the same instant, whichever is stored first.
func follows(a, b report.Event) bool {
	return a.At.After(b.At) || a.At.Equal(b.At) && a.Kind == report.RolloutStarted && b.Kind == report.Unhealthy
}

// trim bounds a list, and never lets a busy night's scaling push out its one crash.
func trim(list []report.Event) []report.Event {
	for len(list) > MaxEvents {
		routines := 0
		for _, e := range list {
			if routine(e) {
				routines++
			}
		}
		oldest := slices.IndexFunc(list, func(e report.Event) bool { return routine(e) == (routines > keptRoutine) })
		list = slices.Delete(list, oldest, oldest+1)
	}
	outputs := 0
	for i, e := range slices.Backward(list) {
		if e.Output == "" {
			continue
		}
		if outputs++; outputs > keptOutputs {
			list[i].Output = ""
		}
	}
	return list
}

// newEvent returns a first occurrence.
func newEvent(kind report.EventKind, at time.Time, revision int, message string) report.Event {
	return report.Event{Kind: kind, Revision: revision, Message: bounded(message), Count: 1, FirstAt: at.UTC(), At: at.UTC()}
}

func bounded(text string) string {
	if runes := []rune(text); len(runes) > maxText {
		return string(runes[:maxText]) + "..."
	}
	return text
}
