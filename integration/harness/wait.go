package harness

import (
	"context"
	"crypto/rand"
	"strings"
	"time"
)

// Patience is how long the helpers wait for something that should take seconds.
// It is generous because many tests share few cores.
const Patience = 90 * time.Second

const pollInterval = 100 * time.Millisecond

// T is the part of testing.T that the harness uses, so that a benchmark program can use the harness too.
type T interface {
	Helper()
	Name() string
	Context() context.Context
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}

// Eventually repeats check until it returns nil, and ends the test with its last error after limit.
func Eventually(t T, limit time.Duration, what string, check func() error) {
	t.Helper()
	deadline := time.Now().Add(limit)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatalf("waited %s for %s: %v", limit, what, err)
		}
		time.Sleep(pollInterval)
	}
}

// Consistently repeats check for the whole duration, and ends the test on its first error.
func Consistently(t T, duration time.Duration, what string, check func() error) {
	t.Helper()
	for start := time.Now(); time.Since(start) < duration; time.Sleep(pollInterval) {
		if err := check(); err != nil {
			t.Fatalf("%s stopped holding after %s: %v", what, time.Since(start).Round(time.Millisecond), err)
		}
	}
}

// UniqueName is a DNS label that recalls the test's name.
func UniqueName(t T) string {
	letters := strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(strings.TrimPrefix(t.Name(), "Test")))
	return letters[:min(len(letters), 14)] + randomSuffix()
}

func randomSuffix() string { return strings.ToLower(rand.Text()[:6]) }

// cleanupContext serves where the test's own context may already be over.
func cleanupContext() (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.Background(), Patience)
}
