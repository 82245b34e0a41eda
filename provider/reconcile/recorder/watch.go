package recorder

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/decide/events"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// See takes in what a view of a function shows that an earlier one, which may be nil, did not. It never blocks.
func (r *Recorder) See(earlier, current *view.View) {
	f, now := current.Record, time.Now()
	if !f.Live() {
		return
	}
	if earlier == nil || !earlier.Record.Live() || earlier.Record.UID != f.UID {
		earlier = &view.View{}
	}
	for _, s := range sightings(earlier, current, now) {
		history := r.History(f)
		if s.Told(history) {
			continue
		}
		repeats := slices.ContainsFunc(history.List, func(e report.Event) bool { return e.Revision == s.Event.Revision && e.Message == s.Event.Message })
		r.edit(f, func(pending *function) {
			if pending.batch.Sight(s) && s.Event.Kind != report.StartFailed && (pending.lines.Allow() || !repeats) {
				r.startRead(pending, linesOf(f, s, r.logs))
			}
		})
	}
}

func sightings(earlier, current *view.View, now time.Time) (found []events.Sighting) {
	for _, w := range current.Workloads {
		wanted := current.Wanted(w.ID)
		if wanted == nil || current.Record.Revision(wanted.Revision) == nil {
			continue
		}
		before := earlier.Observed[w.ID].Workload
		found = append(found, events.Exits(before, w, current.Record.Revision(wanted.Revision))...)
		if wanted.Phase == record.Active {
			found = append(found, events.Lost(before, w, wanted.Revision, now)...)
		}
		for _, replica := range w.Replicas {
			if wanted.Withdrawn(replica.ID) {
				continue
			}
			if verdict := current.Verdicts[replica.ID]; verdict.Sick && !earlier.Verdicts[replica.ID].Sick {
				found = append(found, events.Sick(w, replica, wanted.Revision, verdict.Reason, now))
			}
			_, wasEjected := earlier.Ejections[replica.ID]
			if ejection, ejected := current.Ejections[replica.ID]; ejected && !wasEjected {
				found = append(found, events.Ejected(w, replica, wanted.Revision, view.DescribeCalls(ejection), now))
			}
		}
	}
	return found
}
