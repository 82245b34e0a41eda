package judge

import (
	"math"
	"time"
)

const (
	// firstInFlight is how many calls the new revision gets at a time. Each that it serves adds one.
	firstInFlight = 2
	// HoldLimit is how long that bound holds where there is no old replica to take the other calls.
	HoldLimit = time.Second
	// verdictLimit is how long calls are then held for a rollback. None comes if the other providers' calls go well.
	verdictLimit = 3 * time.Second
	// comparedShare is the new revision's share once it has failed a call. Far fewer
	// calls fail than at a half, and a verdict takes about as many in all.
	comparedShare = 0.2
	// The old revision's last calls are no yardstick if its error rate may be above mostBaseline.
	// The least keeps a few errors in a row from counting as proof.
	leastBaseline, mostBaseline = 0.1, 0.9
)

// Rules are those of one stage of a trial.
type Rules struct {
	// Share of the calls is meant for the new revision.
	Share  float64
	Stages int
	// MaxP99, if set, is the time after which a reply is slow.
	MaxP99 time.Duration
	// OldBroken says that the old revision's replicas do not stay up.
	OldBroken bool
}

// Trial is one provider's part in one stage. It sends calls to the new revision
// with a known chance. If both revisions are alike, an error falls to the new one
// with just that chance, whatever else fails meanwhile; the evidence is the excess.
type Trial struct {
	Rules
	// Baseline is the old revision's last calls before the trial. They stand in for it where it has no replica.
	Baseline Tally

	evidence                  Evidence
	worse, alike              bool
	inFlight                  int
	firstAt, doubtAt, worseAt time.Time
	failing                   bool
}

// Assignment is how a call came to its revision.
type Assignment struct {
	New bool
	// Chance is the one that it had of going to the new revision.
	Chance float64
	// Alone says that the old revision had no replica, and Pinned that the caller asked for the new one.
	Alone, Pinned bool
}

// Chance returns the chance with which the next call should go to the new revision.
func (t *Trial) Chance(now time.Time, oldServes bool) float64 {
	errors, served := t.evidence.New.Errors, t.evidence.New.served()
	bound := firstInFlight + served
	if served == 0 && errors > 0 {
		bound = 1
	}
	alone := !oldServes && t.Share == 1
	switch {
	case t.Share > 0 && !oldServes && t.OldBroken:
		return 1
	case t.worse && (!alone || now.Sub(t.worseAt) < verdictLimit), t.inFlight >= bound && (!alone || now.Sub(t.firstAt) < HoldLimit):
		return 0
	case errors == 0 || alone || t.alike && served > 0:
		return t.Share
	case served == 0 || t.Share == 1:
		return min(t.Share, comparedShare)
	}
	return min(t.Share, 0.5)
}

// Begin notes that a call was sent. End must follow.
func (t *Trial) Begin(now time.Time, a Assignment) {
	if a.New && !a.Pinned {
		if t.inFlight++; t.firstAt.IsZero() {
			t.firstAt = now
		}
	}
	if t.failing {
		t.doubtAt = now
	}
}

// End takes in a call's status, which is 0 if it says nothing, and the time until
// its reply began. It reports whether this provider has now seen enough to send no more.
func (t *Trial) End(now time.Time, a Assignment, status int, took time.Duration) (worse bool) {
	if a.New && !a.Pinned {
		t.inFlight--
	}
	if status == 0 || OutcomeOf(status) == Neutral {
		return false
	}
	e, failed := &t.evidence, OutcomeOf(status) == Failed
	if !a.New {
		e.Old.Add(failed)
	} else if e.New.Add(failed); failed {
		e.noteStatus(status)
	}
	if a.New && t.MaxP99 > 0 && took > t.MaxP99 {
		e.Slow++
	}

	if a.Pinned || a.Alone && (t.OldBroken || t.baseline() > mostBaseline) {
		return false
	}
	if a.New {
		if t.failing = failed; failed {
			t.doubtAt = now
		}
	}
	switch {
	case a.Alone:
		e.weigh(t.baseline(), failed)
	case failed && 0 < a.Chance && a.Chance < 1:
		e.weigh(a.Chance, a.New)
	default:
		return false
	}
	before := t.worse
	t.worse, t.alike = e.Worse(t.Stages), e.ratio() < shownAlike
	if worse = t.worse && !before; worse {
		t.worseAt = now
	}
	return worse
}

// baseline is an error rate that the old revision's is unlikely to be above. With no calls it is a half.
func (t *Trial) baseline() float64 {
	errors := float64(t.Baseline.Errors)
	return max(leastBaseline, (errors+3*math.Sqrt(errors)+3)/float64(t.Baseline.Calls+6))
}

// Evidence returns what the calls have shown so far, but for those that are unanswered.
func (t *Trial) Evidence(now time.Time) Evidence {
	e := t.evidence
	if e.Old.Calls == 0 {
		e.Old = t.Baseline
	}
	if !t.doubtAt.IsZero() {
		e.SinceDoubt = max(1, now.Sub(t.doubtAt))
	}
	return e
}
