package spec

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	retryKeys      = "com.openfaas.retry."
	concurrencyKey = "com.openfaas.async.concurrency"

	maxConcurrency = 10_000
	maxAttempts    = 1_000_000
	maxRetryWait   = 30 * 24 * time.Hour
)

// Async says how a function's async calls are delivered.
type Async struct {
	// Concurrency is how many of them may run at once, so at least 1.
	Concurrency int
	Retry       Retry
	// Ignored names a retry setting that has no effect, and says why.
	Ignored string
	// Private says that a submission needs a token. That depends on more than one revision, so Spec.Async leaves it unset.
	Private bool
}

// Retry says when a delivery is tried again.
type Retry struct {
	// Attempts counts the first delivery, so it is at least 1.
	Attempts int
	// MinWait may be zero, and is never above MaxWait.
	MinWait, MaxWait time.Duration
	// Codes are the statuses that are retried, sorted.
	Codes []int
}

// Retries reports whether the status is one of Codes.
func (r Retry) Retries(status int) bool { return slices.Contains(r.Codes, status) }

// DefaultAsync applies to a function that sets nothing.
var DefaultAsync = Async{
	Concurrency: 50,
	Retry:       Retry{Attempts: 10, MinWait: 10 * time.Second, MaxWait: 2 * time.Minute, Codes: []int{408, 429, 500, 502, 503, 504}},
}

// Async returns the function's settings for async calls. It parses nothing, so it may be asked for each call.
func (s *Spec) Async() Async {
	if s.AsyncGiven == nil {
		return DefaultAsync
	}
	return *s.AsyncGiven
}

// readAsync returns nil if nothing is set. An invalid value leaves its default in place.
func readAsync(s *settings) *Async {
	async := DefaultAsync
	given := read(s, &async.Concurrency, wholeNumber(1, maxConcurrency), concurrencyKey)

	// OpenFaaS Pro deploys a function whatever these say, so their faults stay out of s.
	retry := s.family(retryKeys)
	if !given && len(retry.given) == 0 {
		return nil
	}
	async.Retry = readRetry(retry)
	if err := cmp.Or(retry.misspelt(), retry.err); err != nil {
		async.Ignored = err.Error()
	}
	return &async
}

func readRetry(s *settings) Retry {
	retry := DefaultAsync.Retry
	read(s, &retry.Attempts, wholeNumber(0, maxAttempts), retryKeys+"attempts")
	retry.Attempts = max(retry.Attempts, 1)

	// A wait that is given moves the other's default out of its way.
	wait := durationWithin(0, maxRetryWait)
	minGiven := read(s, &retry.MinWait, wait, retryKeys+"min_wait")
	if read(s, &retry.MaxWait, wait, retryKeys+"max_wait") && !minGiven {
		retry.MinWait = min(retry.MinWait, retry.MaxWait)
	}
	retry.MaxWait = max(retry.MaxWait, retry.MinWait)

	var codes statusSet
	if read(s, &codes, parseStatuses, retryKeys+"codes") {
		retry.Codes = nil
		for status, listed := range codes {
			if listed {
				retry.Codes = append(retry.Codes, status)
			}
		}
	}
	return retry
}

type statusSet [600]bool

func parseStatuses(text string) (statusSet, error) {
	var set statusSet
	words := strings.FieldsFunc(text, func(r rune) bool { return strings.ContainsRune(",;[] \t\r\n", r) })
	for _, word := range words {
		status, err := wholeNumber(100, len(set)-1)(word)
		if err != nil {
			words = nil
			break
		}
		set[status] = true
	}
	if len(words) == 0 {
		return set, orchestrators.Invalid("%.80q is not a list of HTTP statuses: write it like 429,502,503", text)
	}
	return set, nil
}
