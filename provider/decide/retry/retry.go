// Package retry decides whether and when an async call, or its callback, is tried again.
package retry

import (
	"errors"
	"strconv"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	tooManyRequests, serviceUnavailable = 429, 503
	// maxRetryAfter bounds how long a reply can keep its call in the queue.
	maxRetryAfter = 24 * time.Hour
	// firstStep is where the waits start to grow from if the least is zero.
	firstStep = 100 * time.Millisecond
)

// Callbacks is the policy of every callback, which is tried for about an hour.
var Callbacks = spec.Retry{Attempts: 20, MinWait: time.Second, MaxWait: 5 * time.Minute, Codes: []int{408, 429, 500, 502, 503, 504}}

// Answer is what came of an attempt.
type Answer struct {
	// Status is 0 if there was no reply.
	Status int
	// Internal says that the platform answered in place of the function.
	Internal bool
	// RetryAfter is the value of that header.
	RetryAfter string
}

// Wanted reports whether the attempt has failed in a way that another may mend.
func Wanted(policy spec.Retry, answer Answer) bool {
	return policy.Retries(answer.Status) || answer.Internal && (answer.Status == 0 || answer.Status >= 400)
}

// Wait returns the time to the next attempt, after that many have failed.
func Wait(policy spec.Retry, failed int, answer Answer, now time.Time) time.Duration {
	if answer.Status == tooManyRequests || answer.Status == serviceUnavailable {
		if asked, ok := parseRetryAfter(answer.RetryAfter, now); ok {
			return max(asked, policy.MinWait)
		}
	}
	wait := policy.MinWait
	for ; failed > 1 && wait < policy.MaxWait; failed-- {
		if wait *= 2; wait == 0 {
			wait = firstStep
		}
	}
	return min(wait, policy.MaxWait)
}

// parseRetryAfter reads seconds, or a date in any of HTTP's three forms.
func parseRetryAfter(value string, now time.Time) (time.Duration, bool) {
	if seconds, err := strconv.ParseUint(value, 10, 64); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(min(seconds, uint64(maxRetryAfter/time.Second))) * time.Second, true
	}
	for _, layout := range []string{time.RFC1123, time.RFC850, time.ANSIC} {
		if at, err := time.Parse(layout, value); err == nil {
			return min(at.Sub(now), maxRetryAfter), true
		}
	}
	return 0, false
}
