package spec

import (
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	maxSteps    = 10
	longestStep = 7 * 24 * time.Hour
)

// Step sends a share of the calls to a new revision for a time.
type Step struct {
	Percent float64 `json:"percent"`
	// Duration is zero for a step that waits for a person.
	Duration time.Duration `json:"duration,omitempty"`
}

// stepList can be compared, as a setting's value must.
type stepList struct {
	steps  [maxSteps]Step
	length int
}

func parseSteps(text string) (list stepList, err error) {
	for item := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ',' || r == ';' || r == '\n' }) {
		if strings.TrimSpace(item) == "" {
			continue
		}
		step, err := parseStep(item)
		switch {
		case err != nil:
			return list, orchestrators.Invalid("step %d: %w", list.length+1, err)
		case list.length == maxSteps:
			return list, orchestrators.Invalid("give at most %d steps", maxSteps)
		case list.length > 0 && step.Percent < list.steps[list.length-1].Percent:
			return list, orchestrators.Invalid("step %d has a smaller share than the one before: give them in rising order", list.length+1)
		}
		list.steps[list.length] = step
		list.length++
	}
	return list, nil
}

func parseStep(text string) (step Step, err error) {
	share, wait, complete := strings.Cut(text, ":")
	if !complete {
		return step, orchestrators.Invalid("%.80q is not a share and a time: write it like 10%%:1m or 50%%:manual", strings.TrimSpace(text))
	}
	if step.Percent, err = parsePercent(share); err != nil || fold(wait) == "manual" {
		return step, err
	}
	step.Duration, err = durationWithin(time.Second, longestStep)(strings.TrimSpace(wait))
	return step, err
}

// parsePercent needs the sign, since 1 or 0.5 could be read as a percentage or as a fraction.
func parsePercent(text string) (float64, error) {
	number, signed := percentage(text)
	percent, ok := decimal(number)
	if !ok || percent > 100 || !signed && percent != 0 {
		return 0, orchestrators.Invalid("%.80q is not a percentage from 0%% to 100%%: write it with its sign, like 10%% or 0.5%%", strings.TrimSpace(text))
	}
	return percent, nil
}
