package spec

import (
	"cmp"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const defaultWindow = 10 * time.Second

// Window returns for how long a new revision is observed. Zero is not at all.
func (r Rollout) Window() time.Duration { return *cmp.Or(r.Observe, new(defaultWindow)) }

type surge struct{ replicas, percent int }

func readRollout(s *settings) Rollout {
	rollout := Rollout{Strategy: Auto, Deadline: 5 * time.Minute}
	read(s, &rollout.Strategy, oneOf(Auto, Rolling, Recreate), rolloutKeys+"strategy")
	read(s, &rollout.Deadline, durationWithin(time.Second, 24*time.Hour), rolloutKeys+"deadline")

	limit := surge{percent: 100}
	read(s, &limit, parseSurge, rolloutKeys+"surge")
	rollout.Surge, rollout.SurgePercent = limit.replicas, limit.percent
	readTrial(s, &rollout)
	return rollout
}

func readTrial(s *settings, rollout *Rollout) {
	var window time.Duration
	if read(s, &window, durationWithin(0, 24*time.Hour), rolloutKeys+"observe") {
		rollout.Observe = &window
	}
	var list stepList
	if read(s, &list, parseSteps, rolloutKeys+"steps") && list.length > 0 {
		rollout.Steps = list.steps[:list.length]
	}
	var percent float64
	if read(s, &percent, parsePercent, rolloutKeys+"max-error-rate") {
		rollout.MaxErrorPercent = &percent
	}
	read(s, &rollout.MaxP99, parseLatency, rolloutKeys+"max-p99")

	switch {
	case len(rollout.Steps) > 0 && rollout.Strategy == Recreate:
		s.fail("%[1]ssteps runs two revisions together, which %[1]sstrategy recreate forbids: remove one of them", rolloutKeys)
	case len(rollout.Steps) == 0 && rollout.Window() == 0 && (rollout.MaxErrorPercent != nil || rollout.MaxP99 > 0):
		s.fail("%[1]sobserve is 0, so nothing would check %[1]smax-error-rate or max-p99: remove one of them", rolloutKeys)
	}
}

// parseLatency needs the unit, since 300 is more often meant as milliseconds than as seconds.
func parseLatency(text string) (time.Duration, error) {
	if number, bare := decimal(text); bare && number > 0 {
		return 0, orchestrators.Invalid("%.80q has no unit: write it like 300ms or 2s", text)
	}
	return durationWithin(time.Millisecond, time.Hour)(text)
}

func parseSurge(text string) (surge, error) {
	var limit surge
	var err error
	if number, ok := percentage(text); ok {
		limit.percent, err = wholeNumber(1, 100)(number)
	} else {
		limit.replicas, err = wholeNumber(1, MaxReplicas)(text)
	}
	if err != nil {
		return limit, orchestrators.Invalid("%.80q is not a count from 1 to %d or a percentage from 1%% to 100%%: for no surge, set %sstrategy to %s",
			text, MaxReplicas, rolloutKeys, Recreate)
	}
	return limit, nil
}
