package spec

import (
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
)

// stored opens a spec that a release which knew none of these annotations accepted.
func stored(t *testing.T, annotations pairs) *Spec {
	t.Helper()
	old := defaults()
	old.Sent.Annotations = annotations
	var s Spec
	if err := json.Unmarshal(encode(t, old), &s); err != nil {
		t.Fatal(err)
	}
	return &s
}

func TestAsyncSettings(t *testing.T) {
	for name, c := range map[string]struct {
		given   pairs
		want    func(*Async)
		ignored string
	}{
		"none":        {pairs{"com.openfaas.queue": "slow"}, func(*Async) {}, ""},
		"concurrency": {pairs{concurrencyKey: " 3 "}, func(a *Async) { a.Concurrency = 3 }, ""},
		"as typed": {
			pairs{" com.OpenFaaS.Retry.Attempts": "3 ", retryKeys + "min_wait": "0", retryKeys + "max_wait": "5 Min", retryKeys + "codes": "503, 429,429,"},
			func(a *Async) { a.Retry = Retry{Attempts: 3, MaxWait: 5 * time.Minute, Codes: []int{429, 503}} }, "",
		},
		"no attempts is one":   {pairs{retryKeys + "attempts": "0"}, func(a *Async) { a.Retry.Attempts = 1 }, ""},
		"a long minimum":       {pairs{retryKeys + "min_wait": "1h"}, func(a *Async) { a.Retry.MinWait, a.Retry.MaxWait = time.Hour, time.Hour }, ""},
		"a short maximum":      {pairs{retryKeys + "max_wait": "1s"}, func(a *Async) { a.Retry.MinWait, a.Retry.MaxWait = time.Second, time.Second }, ""},
		"one invalid, one not": {pairs{retryKeys + "attempts": "many", retryKeys + "min_wait": "1s"}, func(a *Async) { a.Retry.MinWait = time.Second }, `"many"`},
		"an invalid status":    {pairs{retryKeys + "codes": "429,5xx"}, func(*Async) {}, "HTTP statuses"},
		"a misspelt key":       {pairs{retryKeys + "min-wait": "1s"}, func(*Async) {}, "did you mean " + retryKeys + "min_wait"},
	} {
		want := DefaultAsync
		c.want(&want)
		for _, s := range []*Spec{mustParse(t, deployment(nil, c.given)), mustParse(t, deployment(c.given, nil)), stored(t, c.given)} {
			got := s.Async()
			if (got.Ignored == "") != (c.ignored == "") || !strings.Contains(got.Ignored, c.ignored) {
				t.Errorf("%s: ignored %q, want %q", name, got.Ignored, c.ignored)
			}
			want.Ignored = got.Ignored
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s:\n%s", name, diff)
			}
		}
	}
}

func TestAnInvalidConcurrencyIsRefusedButOpens(t *testing.T) {
	given := pairs{concurrencyKey: "0"}
	if _, _, err := Parse(deployment(nil, given)); !isRefusal(err, "from 1 to 10000") {
		t.Errorf("got %v", err)
	}
	if diff := cmp.Diff(DefaultAsync, stored(t, given).Async()); diff != "" {
		t.Error(diff)
	}
}
