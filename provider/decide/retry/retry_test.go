package retry

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var now = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

func TestWanted(t *testing.T) {
	policy := spec.Retry{Codes: []int{429}}
	for answer, want := range map[Answer]bool{
		{Status: 200}: false, {Status: 500}: false, {Status: 429}: true,
		{Status: 500, Internal: true}: true, {Internal: true}: true, {Status: 200, Internal: true}: false,
	} {
		if got := Wanted(policy, answer); got != want {
			t.Errorf("%+v: got %t", answer, got)
		}
	}
}

func TestWait(t *testing.T) {
	for _, c := range []struct {
		failed, status int
		retryAfter     string
		want           time.Duration
	}{
		{1, 500, "", 10 * time.Second},
		{2, 500, "", 20 * time.Second},
		{4, 500, "", 80 * time.Second},
		{5, 500, "", 2 * time.Minute},
		{1, 500, "30", 10 * time.Second},
		{5, 429, "30", 30 * time.Second},
		{1, 503, "600", 10 * time.Minute},
		{5, 429, "1", 10 * time.Second},
		{2, 429, "-1", 20 * time.Second},
		{2, 429, "soon", 20 * time.Second},
		{1, 429, "99999999999999999999999", 24 * time.Hour},
		{1, 429, "Mon, 04 Jan 2027 12:01:00 GMT", time.Minute},
		{1, 429, "Monday, 04-Jan-27 12:01:00 GMT", time.Minute},
		{1, 429, "Mon Jan  4 12:01:00 2027", time.Minute},
		{5, 429, "Mon, 04 Jan 2027 11:00:00 GMT", 10 * time.Second},
	} {
		if got := Wait(spec.DefaultAsync.Retry, c.failed, Answer{Status: c.status, RetryAfter: c.retryAfter}, now); got != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func TestWaitsGrowFromTheLeastToTheMost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const month = int64(30 * 24 * time.Hour)
		least := rapid.Int64Range(0, month).Draw(t, "least")
		policy := spec.Retry{MinWait: time.Duration(least), MaxWait: time.Duration(rapid.Int64Range(least, month).Draw(t, "most"))}
		failed := rapid.IntRange(1, 1_000_000).Draw(t, "failed")
		wait := func(failed int) time.Duration { return Wait(policy, failed, Answer{}, now) }
		if wait(1) != policy.MinWait || wait(failed) > wait(failed+1) || wait(failed+100) != policy.MaxWait {
			t.Fatal(wait(1), wait(failed), wait(failed+1), wait(failed+100))
		}
	})
}
