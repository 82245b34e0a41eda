package judge

import (
	"cmp"
	"math"
	"time"
)

// alternatives are the ways in which the new revision may be worse: by these
// ratios of the odds of an error. The weights add up to 1.
var alternatives = [...]struct{ ratio, weight float64 }{{1000, 0.5}, {20, 0.2}, {4, 0.2}, {2, 0.1}}

const (
	// falseRollbacks bounds the chance that a revision as good as the old one is ever found worse.
	// It holds however often the evidence is looked at (Ville's inequality).
	falseRollbacks = 0.005
	// Below leansAlike the errors look shared, and below shownAlike the comparison is over.
	leansAlike, shownAlike = 0.9, 0.02
)

// Evidence is what calls have shown in one stage of a trial, at one provider or at all.
type Evidence struct {
	New Tally `json:"new"`
	Old Tally `json:"old"`
	// Status is that of the new revision's errors, or -1 if they differ.
	Status int `json:"status,omitempty"`
	// Slow counts its replies that began later than Rules.MaxP99.
	Slow int `json:"slow,omitempty"`
	// Unanswered counts its calls that are waiting for a reply.
	Unanswered int `json:"unanswered,omitempty"`
	// LogRatios is the evidence for each alternative.
	LogRatios [len(alternatives)]float64 `json:"logRatios"`
	// SinceDoubt is the time since its last error or, while no call has gone well after that, since any call. Zero is never.
	SinceDoubt time.Duration `json:"sinceDoubt,omitempty"`
}

// Plus returns the evidence of two providers together.
func (e Evidence) Plus(other Evidence) Evidence {
	e.New, e.Old = e.New.Plus(other.New), e.Old.Plus(other.Old)
	e.Slow, e.Unanswered = e.Slow+other.Slow, e.Unanswered+other.Unanswered
	e.noteStatus(other.Status)
	for i, logRatio := range other.LogRatios {
		e.LogRatios[i] += logRatio
	}
	e.SinceDoubt = min(cmp.Or(e.SinceDoubt, other.SinceDoubt), cmp.Or(other.SinceDoubt, e.SinceDoubt))
	return e
}

func (e *Evidence) noteStatus(status int) {
	if e.Status = cmp.Or(e.Status, status); status != 0 && status != e.Status {
		e.Status = -1
	}
}

// weigh takes in an event that would have had this chance if the new revision were no worse.
func (e *Evidence) weigh(chance float64, happened bool) {
	for i, alternative := range alternatives {
		e.LogRatios[i] += logRatio(alternative.ratio, chance, happened)
	}
}

// ratio is how many times likelier the calls are if the new revision is worse than if it is not.
func (e Evidence) ratio() float64 {
	sum := 0.0
	for i, alternative := range alternatives {
		sum += alternative.weight * math.Exp(e.LogRatios[i])
	}
	return sum
}

// Worse reports whether the new revision fails more calls than the old one.
// The stages of a trial divide the chance of a false rollback between them.
func (e Evidence) Worse(stages int) bool { return e.ratio() >= float64(stages)/falseRollbacks }

// Undecided reports whether more calls may yet show the new revision to be worse.
// That is so while it has answered none, and for the time quiet after each doubt.
func (e Evidence) Undecided(quiet time.Duration) bool {
	if e.New.Calls == 0 {
		return e.Unanswered > 0
	}
	// Errors that were shared in an outage do not clear a revision that alone has never served.
	return e.SinceDoubt > 0 && e.SinceDoubt < quiet && (e.ratio() >= leansAlike || e.New.served() == 0 && e.Old.served() > 0)
}

// OnlyNewFails reports whether the new revision has failed every call, and the
// old one none. It decides where calls fail too slowly for the test, as when they time out.
func (e Evidence) OnlyNewFails() bool {
	return e.New.Errors > 1 && e.New.served() == 0 && e.Old.Errors == 0 && e.Old.Calls > e.New.Calls
}

// Exceeds reports whether more than a share of the calls were bad. Until the
// stage is over, it asks for a margin that chance would hardly give.
func Exceeds(bad, calls int, share float64, over bool) bool {
	allowed := share * float64(calls)
	if !over {
		allowed += 4*math.Sqrt(allowed) + 3
	}
	return float64(bad) > allowed
}
