package spec

import (
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	defaultMaxReplicas = 20
	leastTarget        = 0.001
	leastMillicores    = 5
	mostTarget         = 1_000_000
)

func readScaling(s *settings) Scaling {
	scaling := Scaling{Min: 1, Metric: RPS, DownWindow: time.Minute}

	read(s, &scaling.Min, wholeNumber(0, MaxReplicas), scaleKeys+"min")
	scaling.SleepAfter = readSleepAfter(s, scaling.Min == 0)
	scaling.Min = max(scaling.Min, 1)

	scaling.Max = max(defaultMaxReplicas, scaling.Min)
	read(s, &scaling.Max, wholeNumber(1, MaxReplicas), scaleKeys+"max")
	if scaling.Min > scaling.Max {
		s.fail("%[1]smin (%[2]d) is above %[1]smax (%[3]d): lower the one or raise the other", scaleKeys, scaling.Min, scaling.Max)
	}
	// The factor sizes the steps of the gateway's alerts. OpenFaaS documents 0 as turning scaling off.
	var factor int
	if read(s, &factor, wholeNumber(0, 100), scaleKeys+"factor") && factor == 0 {
		scaling.Max, scaling.ManualMax = scaling.Min, scaling.Max
	}

	read(s, &scaling.Metric, oneOf(RPS, Capacity, Queue, CPU), scaleKeys+"type")
	target, proportion, parse := 50.0, 0.9, parseTarget
	if scaling.Metric == CPU {
		parse = parseMillicores
	}
	read(s, &target, parse, scaleKeys+"target")
	read(s, &proportion, parseProportion, scaleKeys+"target-proportion")
	scaling.Target = target * proportion

	read(s, &scaling.DownWindow, durationWithin(0, time.Hour), scaleKeys+"down.window")
	return scaling
}

func readSleepAfter(s *settings, minIsZero bool) time.Duration {
	sleeps, idle := minIsZero, 15*time.Minute
	read(s, &sleeps, ParseBool, scaleKeys+"zero")
	read(s, &idle, durationWithin(100*time.Millisecond, 30*24*time.Hour), scaleKeys+"zero-duration")
	if sleeps {
		return idle
	}
	if minIsZero {
		s.fail("%[1]smin is 0, which lets the function sleep, but %[1]szero is false: remove one of them", scaleKeys)
	}
	return 0
}

func parseTarget(text string) (float64, error) {
	target, ok := decimal(text)
	if !ok || target < leastTarget || target > mostTarget {
		return 0, orchestrators.Invalid("%.80q is not a number from %v to %d", text, leastTarget, mostTarget)
	}
	return target, nil
}

// parseMillicores takes the m of limits.cpu too. A fraction or a percentage is a sign of another unit.
func parseMillicores(text string) (float64, error) {
	target, ok := decimal(strings.TrimSuffix(fold(text), "m"))
	if !ok || target < leastMillicores || target > mostTarget {
		return 0, orchestrators.Invalid("%.80q is not a number of millicores from %d to %d: write half a core as 500", text, leastMillicores, mostTarget)
	}
	return target, nil
}

// checkCPUTarget refuses a target that a replica is never allowed to exceed, so that nothing could raise the count.
func checkCPUTarget(s *Spec) error {
	if scaling, limit := s.Scaling, s.Limits.MilliCPU; scaling.Metric == CPU && scaling.Max > scaling.Min && limit > 0 && scaling.Target >= float64(limit) {
		return orchestrators.Invalid("%starget times target-proportion is %.0f millicores, which limits.cpu (%dm) keeps a replica from passing: lower the one or raise the other",
			scaleKeys, scaling.Target, limit)
	}
	return nil
}

func parseProportion(text string) (float64, error) {
	number, isPercentage := percentage(text)
	proportion, ok := decimal(number)
	if isPercentage {
		proportion /= 100
	}
	if !ok || proportion < 0.01 || proportion > 1 {
		return 0, orchestrators.Invalid("%.80q is not a proportion from 0.01 to 1: write it like 0.9 or 90%%", text)
	}
	return proportion, nil
}
