package record

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// Events is what has happened to one function. It is a record of its own, so that its writes never cross the function's.
type Events struct {
	// UID is the function's.
	UID string `json:"uid"`
	// List is in the order of each event's latest repeat. Made numbers them.
	List []report.Event `json:"list,omitempty"`
	Made int            `json:"made,omitempty"`

	// Every provider sees the same revisions and replicas. These say what has been told of them.
	Revisions []RevisionMark `json:"revisions,omitempty"`
	Slots     []SlotMark     `json:"slots,omitempty"`
	// Batches names the latest writes, so that one whose answer was lost does not count twice.
	Batches []string `json:"batches,omitempty"`
}

// RevisionMark is a revision whose deploy has been told.
type RevisionMark struct {
	Number int `json:"number"`
	// Failed says that its failure has been told too.
	Failed bool `json:"failed,omitempty"`
	// Output is the end of what it printed before its last replica was stopped.
	Output *report.LastOutput `json:"output,omitempty"`
}

// SlotMark is what has been told of the replicas in one slot of a workload.
type SlotMark struct {
	Workload orchestrators.WorkloadID `json:"workload"`
	Slot     int                      `json:"slot,omitempty"`
	// At is the time of the latest that was told.
	At time.Time `json:"at"`
	// Exit is the latest exit's serial. Restarts counts the exits, of which a platform forgets all but a few.
	Exit     int64 `json:"exit,omitempty"`
	Restarts int   `json:"restarts,omitempty"`
	// OutOfMemory says that the latest exit was told as such.
	OutOfMemory bool `json:"outOfMemory,omitempty"`
	// These name the replica that each was told of since that exit.
	Unhealthy orchestrators.ReplicaID `json:"unhealthy,omitempty"`
	TakenOut  orchestrators.ReplicaID `json:"takenOut,omitempty"`
}

// Of returns e, which may be nil, if it belongs to f, and otherwise an empty record for f.
func (e *Events) Of(f *Function) *Events {
	if e == nil || e.UID != f.UID {
		return &Events{UID: f.UID}
	}
	return e
}

// Clone returns a copy that can be changed.
func (e *Events) Clone() *Events {
	clone := *e
	clone.List, clone.Revisions, clone.Slots, clone.Batches = slices.Clone(e.List), slices.Clone(e.Revisions), slices.Clone(e.Slots), slices.Clone(e.Batches)
	return &clone
}

// Revision returns a revision's mark, or nil.
func (e *Events) Revision(number int) *RevisionMark {
	if i := slices.IndexFunc(e.Revisions, func(m RevisionMark) bool { return m.Number == number }); i >= 0 {
		return &e.Revisions[i]
	}
	return nil
}

// Slot returns a slot's mark, or nil.
func (e *Events) Slot(workload orchestrators.WorkloadID, slot int) *SlotMark {
	if i := slices.IndexFunc(e.Slots, func(m SlotMark) bool { return m.Slot == slot && m.Workload == workload }); i >= 0 {
		return &e.Slots[i]
	}
	return nil
}

// KeptOutput returns all that is kept of f's output, oldest revision first, with each replica once.
func (e *Events) KeptOutput(f *Function) (kept []report.LastOutput) {
	for _, r := range f.Revisions {
		var stopped *report.LastOutput
		if mark := e.Revision(r.Number); mark != nil {
			stopped = mark.Output
		}
		if text := f.OutputOf(r.Number); text != nil && (stopped == nil || stopped.Instance != f.LastOutput.Instance) {
			kept = append(kept, report.LastOutput{Instance: f.LastOutput.Instance, Time: f.LastOutput.Time, Text: text, Revision: r.Number})
		}
		if stopped != nil {
			kept = append(kept, report.LastOutput{Instance: stopped.Instance, Time: stopped.Time, Text: stopped.Text, Revision: r.Number})
		}
	}
	return kept
}
