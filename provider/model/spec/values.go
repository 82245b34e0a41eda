package spec

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const numberPattern = `(\d+\.?\d*|\.\d+)`

var (
	bareNumber    = regexp.MustCompile(`^` + numberPattern + `$`)
	durationTerm  = regexp.MustCompile(numberPattern + `\s*([a-zµ]+)\s*`)
	durationWords = map[string]string{
		"msec": "ms", "millisecond": "ms", "milliseconds": "ms",
		"sec": "s", "secs": "s", "second": "s", "seconds": "s",
		"min": "m", "mins": "m", "minute": "m", "minutes": "m",
		"hr": "h", "hrs": "h", "hour": "h", "hours": "h",
	}
	durationDays = map[string]float64{"d": 1, "day": 1, "days": 1, "w": 7, "week": 7, "weeks": 7}
)

// fold removes the differences of case and surrounding space.
func fold(text string) string { return strings.ToLower(strings.TrimSpace(text)) }

// ParseDuration reads "90s", "1h 30m", "15 min" or "7d". A bare number is seconds.
func ParseDuration(text string) (time.Duration, error) {
	folded := fold(text)
	if bareNumber.MatchString(folded) {
		folded += "s"
	}
	folded = durationTerm.ReplaceAllStringFunc(folded, func(term string) string {
		parts := durationTerm.FindStringSubmatch(term)
		if days, ok := durationDays[parts[2]]; ok {
			count, _ := strconv.ParseFloat(parts[1], 64)
			return strconv.FormatFloat(count*days*24, 'f', -1, 64) + "h"
		}
		if unit, ok := durationWords[parts[2]]; ok {
			return parts[1] + unit
		}
		return parts[1] + parts[2]
	})
	d, err := time.ParseDuration(folded)
	if err != nil || d < 0 {
		return 0, orchestrators.Invalid("%.80q is not a duration: write it like 30s, 15m or 1h30m", text)
	}
	return d, nil
}

// ParseBool reads true, yes, on, 1 and their opposites, in any case.
func ParseBool(text string) (bool, error) {
	switch fold(text) {
	case "true", "t", "yes", "y", "on", "1":
		return true, nil
	case "false", "f", "no", "n", "off", "0":
		return false, nil
	}
	return false, orchestrators.Invalid("%.80q is not true or false", text)
}

// A parser reads the value of a label or annotation.
type parser[T comparable] func(text string) (T, error)

func wholeNumber(least, most int) parser[int] {
	return func(text string) (int, error) {
		n, ok := decimal(text)
		if !ok || n < float64(least) || n > float64(most) || n != float64(int(n)) {
			return 0, orchestrators.Invalid("%.80q is not a whole number from %d to %d", text, least, most)
		}
		return int(n), nil
	}
}

func decimal(text string) (float64, bool) {
	text = strings.TrimSpace(text)
	n, err := strconv.ParseFloat(text, 64)
	return n, err == nil && bareNumber.MatchString(text)
}

// percentage returns the part of "25%" before the sign.
func percentage(text string) (string, bool) {
	return strings.CutSuffix(strings.TrimSpace(text), "%")
}

func durationWithin(least, most time.Duration) parser[time.Duration] {
	return func(text string) (time.Duration, error) {
		d, err := ParseDuration(text)
		if err == nil && (d < least || d > most) {
			return 0, orchestrators.Invalid("%.80q is out of range: give a duration from %v to %v", text, least, most)
		}
		return d, err
	}
}

func oneOf[T ~string](choices ...T) parser[T] {
	return func(text string) (T, error) {
		if choice := T(fold(text)); slices.Contains(choices, choice) {
			return choice, nil
		}
		names := make([]string, len(choices))
		for i, choice := range choices {
			names[i] = string(choice)
		}
		return "", orchestrators.Invalid("%.80q is not supported: use one of %s", text, strings.Join(names, ", "))
	}
}
