package spec

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func rolloutSettings(given ...string) pairs {
	settings := pairs{}
	for _, setting := range given {
		key, value, _ := strings.Cut(setting, "=")
		settings[rolloutKeys+key] = value
	}
	return settings
}

func TestTrialSettingsAsPeopleTypeThem(t *testing.T) {
	twoSteps := func(r *Rollout) { r.Steps = []Step{{10, time.Minute}, {50, 5 * time.Minute}} }
	for given, change := range map[string]func(*Rollout){
		"observe=30s":                       func(r *Rollout) { r.Observe = new(30 * time.Second) },
		"observe= 2 Min":                    func(r *Rollout) { r.Observe = new(2 * time.Minute) },
		"observe=45":                        func(r *Rollout) { r.Observe = new(45 * time.Second) },
		"observe=0":                         func(r *Rollout) { r.Observe = new(time.Duration(0)) },
		"steps=10%:1m, 50%:5m":              twoSteps,
		"steps=10%:60,50%:300,":             twoSteps,
		"steps= 10 % : 1 min ; 50% : 5 min": twoSteps,
		"steps=10%:1m\r\n50%:5m\r\n":        twoSteps,
		"steps=0%:manual":                   func(r *Rollout) { r.Steps = []Step{{0, 0}} },
		"steps=0: Manual, 0.5%:1h30m":       func(r *Rollout) { r.Steps = []Step{{0, 0}, {0.5, 90 * time.Minute}} },
		"steps=100%:1s,100%:manual":         func(r *Rollout) { r.Steps = []Step{{100, time.Second}, {100, 0}} },
		"max-error-rate=1%":                 func(r *Rollout) { r.MaxErrorPercent = new(1.0) },
		"max-error-rate= .5 %":              func(r *Rollout) { r.MaxErrorPercent = new(0.5) },
		"max-error-rate=0":                  func(r *Rollout) { r.MaxErrorPercent = new(0.0) },
		"max-p99=300ms":                     func(r *Rollout) { r.MaxP99 = 300 * time.Millisecond },
		"max-p99=1.5 seconds":               func(r *Rollout) { r.MaxP99 = 1500 * time.Millisecond },
	} {
		want := defaults().Rollout
		change(&want)
		if diff := cmp.Diff(want, mustParse(t, deployment(nil, rolloutSettings(given))).Rollout); diff != "" {
			t.Errorf("%q: %s", given, diff)
		}
	}
}

func TestTrialSettingsThatCouldMisleadAreRefused(t *testing.T) {
	for given, want := range map[string]string{
		"observe=-1s":                          "not a duration",
		"observe=25h":                          "out of range",
		"steps=10%":                            "10%:1m or 50%:manual",
		"steps=10:1m":                          "with its sign",
		"steps=0.1:1m":                         "with its sign",
		"steps=0,5%:1m":                        "step 1",
		"steps=101%:1m":                        "from 0% to 100%",
		"steps=NaN%:1m":                        "from 0% to 100%",
		"steps=10%:1m, 50%:0":                  "step 2",
		"steps=10%:1m 50%:5m":                  "step 1",
		"steps=10%:":                           "not a duration",
		"steps=50%:1m, 10%:1m":                 "rising order",
		"steps=" + strings.Repeat("1%:1,", 11): "at most 10",
		"steps=10%:1m&strategy=recreate":       "remove one of them",
		"max-error-rate=0.01":                  "with its sign",
		"max-error-rate=1%&observe=0":          "nothing would check",
		"max-p99=0":                            "out of range",
		"max-p99=300":                          "300ms",
	} {
		_, _, err := Parse(deployment(nil, rolloutSettings(strings.Split(given, "&")...)))
		if !errors.Is(err, orchestrators.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", given, err, want)
		}
	}
}
