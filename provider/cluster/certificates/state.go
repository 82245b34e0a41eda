package certificates

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/mholt/acmez/v3/acme"
)

const (
	// An authority that is away is asked again soon. One that refuses counts the refusals against its limits.
	firstRetry, longestRetry               = 2 * time.Second, 5 * time.Minute
	firstRefusedRetry, longestRefusedRetry = time.Minute, 6 * time.Hour
	// redeployPause is the least time between a failure and the try that a deploy asks for.
	redeployPause = 10 * time.Second
)

// state is what providers share about one host. Its JSON is stored, encrypted.
type state struct {
	// PEM is the key and its chain, which are thus replaced together.
	PEM     []byte    `json:"pem,omitempty"`
	Expires time.Time `json:"expires,omitzero"`
	RenewAt time.Time `json:"renewAt,omitzero"`
	// NextTry is the end of the wait after a failure, or of the lease of a provider that is ordering.
	NextTry time.Time `json:"nextTry,omitzero"`

	Error string `json:"error,omitempty"`
	// FailedAt is zero once the next try has begun.
	FailedAt time.Time     `json:"failedAt,omitzero"`
	Wait     time.Duration `json:"wait,omitempty"`
}

// due reports whether to order now. A deploy ends the wait, as the user may have corrected the cause.
func (s state) due(now, deployedAt time.Time) bool {
	redeployed := !s.FailedAt.IsZero() && deployedAt.After(s.FailedAt) && now.Sub(s.FailedAt) >= redeployPause
	return !now.Before(s.RenewAt) && (!now.Before(s.NextTry) || redeployed)
}

func (s *state) fail(err error, now time.Time) {
	least, most, text := firstRetry, longestRetry, err.Error()
	if problem, ok := errors.AsType[acme.Problem](err); ok && problem.Status < http.StatusInternalServerError {
		least, most, text = firstRefusedRetry, longestRefusedRetry, "the authority refused: "+problem.Detail
	}
	s.Wait = min(max(2*s.Wait, least), most)
	s.Error, s.FailedAt, s.NextTry = fmt.Sprintf("%.500s", text), now, now.Add(s.Wait)
}

// keepUntil lets a domain that is removed and declared again have its certificate back.
func (s state) keepUntil() time.Time {
	if s.Expires.After(s.NextTry) {
		return s.Expires.Add(time.Hour)
	}
	return s.NextTry.Add(time.Hour)
}
