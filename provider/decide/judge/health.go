package judge

import (
	"math"
	"time"
)

const (
	// A replica's score is the evidence that its odds of an error are brokenRatio times its siblings'.
	// Beside siblings that fail nothing, five errors in a row take it to suspectScore.
	brokenRatio, suspectScore = 50, 14
	// The siblings' error rate is taken to be at least leastSiblingRate. Above mostSiblingRate all fail alike.
	leastSiblingRate, mostSiblingRate = 0.02, 0.9
	// A suspect is ejected if its siblings next serve confirmingCalls before they fail clearingErrors.
	confirmingCalls, clearingErrors = 3, 2

	firstEjection, longestEjection = 5 * time.Second, 5 * time.Minute
	// replaceAfter is how many ejections in a row make a replica due for replacing.
	replaceAfter = 3
)

// Standing is whether a replica's calls let it have more.
type Standing int

// The standings. Only a Trusted replica gets calls.
const (
	Trusted Standing = iota
	// Suspect has failed more than its siblings did. Their next calls tell whether they fail too.
	Suspect
	// Ejected waits out a back-off, and is then tried again.
	Ejected
)

// Health follows one replica's calls. Its zero value is Trusted.
type Health struct {
	History  History
	Standing Standing
	// SuspectAt is when it last became a Suspect.
	SuspectAt time.Time

	score float64
	// own is its calls since its score left zero, and siblings theirs since SuspectAt.
	own, siblings Tally
	ejections     int
}

// Ejection describes a replica that is out of rotation for its calls.
type Ejection struct {
	Calls Tally
	// Replace says that it has stayed bad.
	Replace bool
}

// Watchful reports whether End needs the siblings' calls for a call that did not fail.
func (h *Health) Watchful() bool { return h.score > 0 }

// End takes in one of the replica's calls, beside its siblings' histories. It reports whether the replica should be a Suspect.
func (h *Health) End(failed bool, siblings Tally) bool {
	h.History.Add(failed)
	if h.Standing != Trusted || !failed && !h.Watchful() {
		return false
	}
	errors := float64(siblings.Errors)
	rate := max(leastSiblingRate, (errors+math.Sqrt(errors)+0.25)/float64(siblings.Calls+1))
	h.own.Add(failed)
	if h.score = min(h.score+logRatio(brokenRatio, min(rate, 1), failed), suspectScore); h.score <= 0 || rate > mostSiblingRate {
		h.Trust()
	}
	return h.score == suspectScore
}

// Suspect takes the replica out of rotation until its siblings have shown how they do.
func (h *Health) Suspect(now time.Time) { h.Standing, h.SuspectAt, h.siblings = Suspect, now, Tally{} }

// SiblingEnded takes in a call that a sibling was sent after SuspectAt. If that ejects the replica, it returns for how long.
func (h *Health) SiblingEnded(failed bool) time.Duration {
	switch h.siblings.Add(failed); {
	case h.siblings.Errors >= clearingErrors:
		h.Trust()
	case h.siblings.served() >= confirmingCalls:
		h.Standing = Ejected
		h.ejections++
		return min(firstEjection<<min(h.ejections-1, 16), longestEjection)
	}
	return 0
}

// Retry lets the replica have calls again. One more error makes it a Suspect, until it has served some.
func (h *Health) Retry() { h.Standing = Trusted }

// Trust forgets all that was held against the replica.
func (h *Health) Trust() { *h = Health{History: h.History} }

// Ejection reports whether the replica is known to be broken, and describes it if so.
func (h *Health) Ejection() (Ejection, bool) {
	return Ejection{Calls: h.own, Replace: h.ejections >= replaceAfter}, h.Standing != Trusted && h.ejections > 0
}
