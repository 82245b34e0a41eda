package events

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// Sighting is something about a replica, which other providers may have seen too.
type Sighting struct {
	Event    report.Event
	Workload orchestrators.WorkloadID
	Slot     int
	// IsExit says that Serial is its own. Otherwise it is that of the slot's latest exit, if any.
	IsExit bool
	Serial int64
	// First says that the platform remembers no earlier exit in the slot.
	First bool
}

// Same reports whether both are sights of one happening.
func (s Sighting) Same(other Sighting) bool {
	return s.Workload == other.Workload && s.Slot == other.Slot && s.Serial == other.Serial && s.IsExit == other.IsExit &&
		(s.IsExit || s.Event.Kind == other.Event.Kind && s.Event.Replica == other.Event.Replica)
}

// Told reports whether the history already has the sighting, or has gone past it.
func (s Sighting) Told(history *record.Events) bool {
	mark := history.Slot(s.Workload, s.Slot)
	switch {
	case mark == nil:
		return false
	case s.IsExit:
		// A node's agent may say only later why the process ended.
		return s.Serial < mark.Exit || s.Serial == mark.Exit && (mark.OutOfMemory || s.Event.Kind != report.OutOfMemory)
	case s.Serial != 0 && s.Serial < mark.Exit, s.Serial == 0 && mark.Exit != 0 && s.Event.At.Before(mark.At):
		return true // Its process has ended since.
	case s.Event.Kind == report.Unhealthy:
		return mark.Unhealthy == orchestrators.ReplicaID(s.Event.Replica)
	}
	return mark.TakenOut == orchestrators.ReplicaID(s.Event.Replica)
}

// Exits returns those of a workload that differ from an earlier look at it.
func Exits(earlier, w orchestrators.Workload, revision *record.Revision) (found []Sighting) {
	known, slots := map[orchestrators.Exit]bool{}, map[int]bool{}
	for _, exit := range earlier.Exits {
		known[exit] = true
	}
	for _, exit := range w.Exits {
		if !known[exit] {
			found = append(found, Sighting{Event: ofExit(exit, revision), Workload: w.ID, Slot: exit.Slot, IsExit: true, Serial: exit.Serial, First: !slots[exit.Slot]})
		}
		slots[exit.Slot] = true
	}
	return found
}

func ofExit(exit orchestrators.Exit, revision *record.Revision) report.Event {
	reason := rollout.DescribeFault(exit.Fault, revision)
	kind, message, detail := report.StartFailed, "a replica could not start: "+reason, ""
	switch exit.Kind {
	case orchestrators.Exited:
		kind, message = report.Exited, "a replica ended with "+reason
	case orchestrators.OutOfMemory:
		kind, message = report.OutOfMemory, "a replica ran "+reason
	case orchestrators.Unhealthy:
		kind, message, detail = report.Unhealthy, turnedUnhealthy, reason
	// The platform's text may hold an ID, and repeats fold only if their messages are equal.
	case orchestrators.PullFailed:
		message, detail = "a replica could not pull its image", reason
	case orchestrators.OtherFault:
		message, detail = "a replica could not start", reason
	}
	e := newEvent(kind, exit.At, revision.Number, message)
	e.Replica, e.Node, e.ExitCode, e.Detail = string(exit.Replica), exit.NodeName, exit.Code(), bounded(detail)
	return e
}

const turnedUnhealthy = "a replica turned unhealthy"

// Sick is a replica that has failed its health probe for too long.
func Sick(w orchestrators.Workload, replica orchestrators.Replica, revision int, reason string, now time.Time) Sighting {
	return sight(w, replica, newEvent(report.Unhealthy, now, revision, turnedUnhealthy), reason)
}

// Ejected is a replica that fails calls which its siblings serve.
func Ejected(w orchestrators.Workload, replica orchestrators.Replica, revision int, reason string, now time.Time) Sighting {
	return sight(w, replica, newEvent(report.TakenOut, now, revision, "a replica was taken out of rotation"), reason)
}

// Lost returns the running replicas that a workload has lost since an earlier look, with neither an exit nor a write to explain it.
func Lost(earlier, w orchestrators.Workload, revision int, now time.Time) (found []Sighting) {
	if earlier.Version != w.Version {
		return nil
	}
	explained, wanted := map[orchestrators.ReplicaID]bool{}, 0
	for _, replica := range w.Replicas {
		explained[replica.ID] = replica.State != orchestrators.Stopping
	}
	for _, exit := range w.Exits {
		explained[exit.Replica] = explained[exit.Replica] || !slices.Contains(earlier.Exits, exit)
	}
	for _, replica := range earlier.Replicas {
		if replica.State != orchestrators.Stopping {
			wanted++
		}
		if replica.State == orchestrators.Running && !explained[replica.ID] {
			e := newEvent(report.TakenOut, now, revision, "a replica was taken out by the orchestrator")
			found = append(found, sight(w, replica, e, "its node went down or was drained, or it was stopped by hand"))
		}
	}
	if wanted > earlier.Count {
		return nil // The platform had yet to act on a lower count.
	}
	return found
}

func sight(w orchestrators.Workload, replica orchestrators.Replica, e report.Event, detail string) Sighting {
	e.Replica, e.Node, e.Detail = string(replica.ID), replica.NodeName, bounded(detail)
	s := Sighting{Event: e, Workload: w.ID, Slot: replica.Slot}
	for _, exit := range w.Exits {
		if exit.Slot == replica.Slot {
			s.Serial = max(s.Serial, exit.Serial)
		}
	}
	return s
}

// Restarts returns how often the replica's slot has failed, and the last time that it did, if the platform remembers that.
func Restarts(history *record.Events, w orchestrators.Workload, replica orchestrators.Replica) (count int, last *orchestrators.Exit) {
	mark, untold, continued := history.Slot(w.ID, replica.Slot), 0, false
	for i, exit := range w.Exits {
		if exit.Slot != replica.Slot {
			continue
		}
		if last = &w.Exits[i]; mark != nil && exit.Serial > mark.Exit {
			untold++
		}
		continued = continued || mark != nil && exit.Serial <= mark.Exit
	}
	if continued {
		return max(replica.Restarts, mark.Restarts+untold), last
	}
	return replica.Restarts, last
}
