package spec

import (
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

type surge struct{ replicas, percent int }

func readRollout(s *settings) Rollout {
	rollout := Rollout{Strategy: Auto, Deadline: 5 * time.Minute}
	read(s, &rollout.Strategy, oneOf(Auto, Rolling, Recreate), rolloutKeys+"strategy")
	read(s, &rollout.Deadline, durationWithin(time.Second, 24*time.Hour), rolloutKeys+"deadline")

	limit := surge{percent: 100}
	read(s, &limit, parseSurge, rolloutKeys+"surge")
	rollout.Surge, rollout.SurgePercent = limit.replicas, limit.percent
	return rollout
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
