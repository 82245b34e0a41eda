package record

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Accept makes r the newest revision, and brings a count that is not zero within its bounds.
func (f *Function) Accept(r Revision, now time.Time) {
	r.Number, r.CreatedAt = 1, now
	if len(f.Revisions) > 0 {
		r.Number = f.Newest().Number + 1
	}
	f.Revisions = append(f.Revisions, r)
	if f.Replicas > 0 {
		f.SetReplicas(min(max(f.Replicas, r.Spec.Scaling.Min), r.Spec.Scaling.Max), now)
	}
	for len(f.Revisions) > HistoryLength && f.forgetOldest(HistoryLength) {
	}
}

// Fit gives up history, and then the kept output, until the stored record takes at most limit bytes.
func (f *Function) Fit(limit int) error {
	for {
		data, err := Encode(f)
		switch {
		case err != nil || len(data) <= limit:
			return err
		case f.forgetOldest(1):
		case f.LastOutput != nil:
			f.LastOutput = nil
		default:
			return orchestrators.Invalid(
				"this revision and those that still run take %d KiB when compressed, and the limit is %d KiB: move large values into secrets",
				len(data)>>10+1, limit>>10)
		}
	}
}

// forgetOldest drops one revision that no workload runs and that is not among the last keep.
func (f *Function) forgetOldest(keep int) bool {
	for i := range len(f.Revisions) - keep {
		number := f.Revisions[i].Number
		if !slices.ContainsFunc(f.Workloads, func(w Workload) bool { return w.Revision == number && !w.Retired }) {
			f.Revisions = slices.Delete(f.Revisions, i, i+1)
			return true
		}
	}
	return false
}

// Tombstone returns what is left of f once it is deleted: the workloads that
// must still be drained. A new function of the same name takes them over.
func (f *Function) Tombstone() *Function {
	left := slices.Clone(f.Workloads)
	for i := range left {
		left[i].Revision = 0
	}
	return &Function{ID: f.ID, UID: f.UID, CreatedAt: f.CreatedAt, Deleted: true, Workloads: left}
}
