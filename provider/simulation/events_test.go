package simulation

import (
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

const eventsAreToldOnce invariant = "a revision is deployed, and fails, in one event"

// checkEvents judges a write of a function's events. A crash loop keeps those coming, so they do not count against rest.
func (w *world) checkEvents(f *function, r orchestrators.Record) {
	f.eventWrites++
	if allowance := 4*w.steps + maxProviders*int(time.Since(w.began)/time.Minute); f.eventWrites > 10+allowance {
		w.violate(workIsBounded, "after %d steps, the events of %s have had %d writes", w.steps, f.name, f.eventWrites)
	}
	if r.Data == nil {
		return
	}
	history, err := record.Decode[record.Events](r.Data)
	if err != nil {
		w.violate(writesAreKept, "the events of %s cannot be opened: %v", f.name, err)
		return
	}
	deploys, failures := map[int]int{}, map[int]int{}
	for _, e := range history.List {
		switch {
		case e.Kind == report.Deployed || e.Kind == report.Undone:
			deploys[e.Revision] += e.Count
		case e.Kind == report.RolloutFailed && e.Detail != "":
			failures[e.Revision] += e.Count
		}
		if deploys[e.Revision] > 1 || failures[e.Revision] > 1 {
			w.violate(eventsAreToldOnce, "%s has %+v", f.name, history.List)
		}
	}
}
