package events

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

const (
	maxSightings = 4096
	keptBatches  = 8
	// markLife is how long the marks of a workload outlast it, for a provider that has yet to write what it saw.
	markLife = 10 * time.Minute
)

// Batch is what one provider has yet to add to a function's history.
type Batch struct {
	// ID is set before it is written.
	ID        string
	own       []report.Event
	sightings []Sighting
	failedAt  map[int]time.Time
	outputs   map[int]*report.LastOutput
}

// Add takes the events of this provider's own writes.
func (b *Batch) Add(list ...report.Event) {
	for _, e := range list {
		b.own, _ = fold(b.own, e)
	}
	b.own = trim(b.own)
}

// Sight takes a sighting, and reports whether it is new. A later sight of an exit may know its cause better.
func (b *Batch) Sight(s Sighting) bool {
	i := slices.IndexFunc(b.sightings, s.Same)
	switch {
	case i >= 0 && s.IsExit:
		s.Event.Output = b.sightings[i].Event.Output
		b.sightings[i].Event = s.Event
	case i < 0 && len(b.sightings) < maxSightings:
		b.sightings = append(b.sightings, s)
		return true
	}
	return false
}

// SetLines gives a sighting its replica's last lines.
func (b *Batch) SetLines(s Sighting, lines string) {
	if i := slices.IndexFunc(b.sightings, s.Same); i >= 0 {
		b.sightings[i].Event.Output = lines
	}
}

// Failed says when a revision was seen to fail, which its record does not.
func (b *Batch) Failed(revision int, at time.Time) {
	b.failedAt = with(b.failedAt, revision, at)
}

// Keep takes the end of a revision's output, if there is any.
func (b *Batch) Keep(revision int, output *report.LastOutput) {
	if output != nil {
		b.outputs = with(b.outputs, revision, output)
	}
}

func with[V time.Time | *report.LastOutput](byRevision map[int]V, revision int, value V) map[int]V {
	next := map[int]V{}
	maps.Copy(next, byRevision)
	next[revision] = value
	return next
}

// Change is what a batch adds to a history.
type Change int

// The changes, from the least to the most pressing.
const (
	Nothing Change = iota
	// Routine is only repeats, and what load brings all day.
	Routine
	News
)

// merge is a history that is being added to.
type merge struct {
	*record.Events
	function *record.Function
	change   Change
}

// Merge returns the history, which may be nil, with the batch and with what a live function's record tells.
func Merge(history *record.Events, f *record.Function, b *Batch, now time.Time) (*record.Events, Change) {
	m := merge{Events: history.Of(f).Clone(), function: f}
	if slices.Contains(m.Batches, b.ID) {
		b = &Batch{}
	}
	m.addDeploys()
	gone := func(id orchestrators.WorkloadID, at time.Time) bool {
		return f.Workload(id) == nil && now.Sub(at) > markLife
	}
	// Failures come before the sightings, so that they divide them.
	m.addFailures(b.failedAt)
	for _, e := range b.own {
		m.add(e)
	}
	for _, s := range b.sightings {
		if !s.Told(m.Events) && !gone(s.Workload, s.Event.At) {
			m.addSighting(s)
		}
	}
	m.addOutputs(b.outputs)

	m.List = trim(m.List)
	m.Slots = slices.DeleteFunc(m.Slots, func(mark record.SlotMark) bool { return gone(mark.Workload, mark.At) })
	// This provider may have yet to see a newer revision.
	m.Revisions = slices.DeleteFunc(m.Revisions, func(mark record.RevisionMark) bool {
		return mark.Number < f.Newest().Number && f.Revision(mark.Number) == nil
	})
	if b.ID != "" && len(b.own) > 0 {
		m.Batches = append(m.Batches[max(0, len(m.Batches)+1-keptBatches):], b.ID)
	}
	return m.Events, m.change
}

func (m *merge) add(e report.Event) {
	var added *report.Event
	m.List, added = fold(m.List, e)
	m.change = max(m.change, Routine)
	if added.ID == 0 {
		m.Made++
		if added.ID = m.Made; !routine(e) {
			m.change = News
		}
	}
}

func (m *merge) addDeploys() {
	told := 0
	for _, mark := range m.Revisions {
		told = max(told, mark.Number)
	}
	for _, r := range m.function.Revisions {
		if r.Number <= told {
			continue
		}
		e := newEvent(report.Deployed, r.CreatedAt, r.Number, "deployed")
		if r.UndoOf != 0 {
			e.Kind, e.Message = report.Undone, fmt.Sprintf("undone to revision %d", r.UndoOf)
		}
		e.Author, e.Detail = r.Author, bounded(r.Spec.Image)
		m.add(e)
		m.Revisions = append(m.Revisions, record.RevisionMark{Number: r.Number})
	}
}

func (m *merge) addFailures(seenAt map[int]time.Time) {
	for _, r := range m.function.Revisions {
		mark := m.Revision(r.Number)
		if r.Failure == "" || mark == nil || mark.Failed {
			continue
		}
		// One that no running provider saw fail did so no sooner than the last that is known of it.
		at := r.CreatedAt
		for _, e := range m.List {
			if e.Revision == r.Number {
				at = e.At
			}
		}
		e := newEvent(report.RolloutFailed, cmp.Or(seenAt[r.Number], at), r.Number, "rollout failed: "+r.Failure)
		if serving := m.function.ServingRevision(); serving != 0 && serving < r.Number {
			e.Detail = fmt.Sprintf("rolled back to revision %d", serving)
		}
		m.add(e)
		mark.Failed = true
	}
}

func (m *merge) addSighting(s Sighting) {
	if m.Slot(s.Workload, s.Slot) == nil {
		m.Slots = append(m.Slots, record.SlotMark{Workload: s.Workload, Slot: s.Slot})
	}
	mark, replica := m.Slot(s.Workload, s.Slot), orchestrators.ReplicaID(s.Event.Replica)
	// The platform's own check ends a replica that the probes have told of.
	if s.Event.Kind != report.Unhealthy || mark.Unhealthy != replica {
		m.add(s.Event)
	}
	mark.At, m.change = s.Event.At, max(m.change, Routine)
	corrected := s.IsExit && s.Serial == mark.Exit && mark.Restarts > 0
	if s.IsExit {
		mark.OutOfMemory = s.Event.Kind == report.OutOfMemory
	}
	switch {
	case corrected:
	case s.IsExit && s.First:
		mark.Exit, mark.Restarts, mark.Unhealthy, mark.TakenOut = s.Serial, 1, "", ""
	case s.IsExit:
		mark.Exit, mark.Restarts, mark.Unhealthy, mark.TakenOut = s.Serial, mark.Restarts+1, "", ""
	case s.Event.Kind == report.Unhealthy:
		mark.Unhealthy = replica
	default:
		mark.TakenOut = replica
	}
}

func (m *merge) addOutputs(outputs map[int]*report.LastOutput) {
	for number, output := range outputs {
		if mark := m.Revision(number); mark != nil && (mark.Output == nil || output.Time.After(mark.Output.Time)) {
			mark.Output, m.change = output, max(m.change, Routine)
			if number != m.function.ServingRevision() {
				m.change = News
			}
		}
	}
}

// Fit gives up the oldest of whatever there is most of, until the stored record takes at most limit bytes.
func Fit(history *record.Events, limit int) error {
	for {
		data, err := record.Encode(history)
		withOutput := slices.IndexFunc(history.Revisions, func(mark record.RevisionMark) bool { return mark.Output != nil })
		switch {
		case err != nil || len(data) <= limit:
			return err
		case len(history.Slots) > MaxEvents:
			slices.SortFunc(history.Slots, func(a, b record.SlotMark) int { return a.At.Compare(b.At) })
			history.Slots = history.Slots[len(history.Slots)/4:]
		case len(history.List) > keptOutputs:
			history.List = history.List[len(history.List)/4:]
		case withOutput >= 0:
			history.Revisions[withOutput].Output = nil
		default:
			return orchestrators.Invalid("the events take %d bytes, and the limit is %d", len(data), limit)
		}
	}
}
