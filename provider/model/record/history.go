package record

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// historyLength is how many revisions are kept, besides older ones that run or are among the last good ones.
	historyLength = 5
	// goodKept covers the revision that serves, and one to undo it to.
	goodKept = 2
)

// Accept makes r the newest revision.
func (f *Function) Accept(r Revision, now time.Time) {
	r.Number, r.CreatedAt = 1, now
	if len(f.Revisions) > 0 {
		r.Number = f.Newest().Number + 1
	}
	f.Revisions = append(f.Revisions, r)
	for f.forgetOldest(historyLength, goodKept) {
	}
}

// Fit gives up history, and then the kept output, until the stored record takes at most limit bytes.
func (f *Function) Fit(limit int) error {
	for {
		data, err := Encode(f)
		switch {
		case err != nil || len(data) <= limit:
			return err
		case f.forgetOldest(1, goodKept), f.forgetOldest(1, 0):
		case f.LastOutput != nil:
			f.LastOutput = nil
		default:
			return orchestrators.Invalid(
				"this revision and those that still run take %d KiB when compressed, and the limit is %d KiB: move large values into secrets",
				len(data)>>10+1, limit>>10)
		}
	}
}

// forgetOldest drops one revision that no workload runs, and that is neither among the last ones nor the last good ones.
func (f *Function) forgetOldest(last, lastGood int) bool {
	good := f.goodRevisions()
	good = good[max(0, len(good)-lastGood):]
	for i := range len(f.Revisions) - last {
		number := f.Revisions[i].Number
		runs := slices.ContainsFunc(f.Workloads, func(w Workload) bool { return w.Revision == number && w.Phase != Retired })
		if !runs && !slices.Contains(good, number) {
			f.Revisions = slices.Delete(f.Revisions, i, i+1)
			return true
		}
	}
	return false
}

// goodRevisions returns, oldest first, those that have served and were neither rolled back nor undone.
// Of neighbours that run the same code, only the later one counts.
func (f *Function) goodRevisions() []int {
	var good []int
	for _, r := range f.Revisions {
		undone := slices.ContainsFunc(f.Revisions, func(later Revision) bool {
			return later.UndoOf != 0 && later.UndoOf < r.Number && r.Number < later.Number
		})
		if !r.Proven || r.Failure != "" || undone {
			continue
		}
		if last := len(good) - 1; last >= 0 && r.SameCode(f.Revision(good[last])) {
			good = good[:last]
		}
		good = append(good, r.Number)
	}
	return good
}

// UndoTarget returns the revision with that number, or with zero the last good one before the newest.
func (f *Function) UndoTarget(number int) (*Revision, error) {
	newest := f.Newest()
	if number == 0 {
		// Two people who answer the same alarm must not cancel each other out.
		if newest.UndoOf != 0 {
			return nil, orchestrators.Invalid("revision %d of %s is already an undo, to revision %d: to go elsewhere, name a revision with --to",
				newest.Number, f.ID, newest.UndoOf)
		}
		earlier := slices.DeleteFunc(f.goodRevisions(), func(good int) bool { return good == newest.Number })
		if len(earlier) == 0 {
			return nil, orchestrators.Invalid("%s has no earlier revision that served and was not undone: name one with --to", f.ID)
		}
		number = earlier[len(earlier)-1]
	}
	switch target := f.Revision(number); target {
	case nil:
		return nil, orchestrators.Invalid("%s has no revision %d: its rollout history lists those that are kept", f.ID, number)
	case newest:
		return nil, orchestrators.Invalid("revision %d is already the newest of %s", number, f.ID)
	default:
		return target, nil
	}
}

// OutputOf returns what is kept of a revision's output, or nil.
func (f *Function) OutputOf(number int) []byte {
	switch output := f.LastOutput; {
	case output == nil:
		return nil
	case output.Revision == number, output.Revision == 0 && number == f.Newest().Number && f.Phase() == Failed:
		return output.Text
	}
	return nil
}
