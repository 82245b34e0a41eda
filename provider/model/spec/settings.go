package spec

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// The families of keys. Any other key in one of them is taken to be misspelt.
const (
	scaleKeys   = "com.openfaas.scale."
	rolloutKeys = "com.openfaas.rollout."
	healthKeys  = "com.openfaas.health.http."
	readyKeys   = "com.openfaas.ready.http."
)

// slipDistance is how many edits from a known key still count as a slip of the hand.
const slipDistance = 2

// settings reads a function's labels and annotations as one set, whatever the
// case of a key. It keeps the first error, and learns the known keys as they are read.
type settings struct {
	given map[string][]setting
	known []string
	err   error
}

type setting struct{ kind, key, value string }

func newSettings(sent Sent) *settings {
	s := &settings{given: map[string][]setting{}}
	s.add("label", sent.Labels)
	s.add("annotation", sent.Annotations)
	return s
}

func (s *settings) add(kind string, pairs map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		s.given[fold(key)] = append(s.given[fold(key)], setting{kind, key, pairs[key]})
	}
}

// family moves the keys with that prefix to settings of their own.
func (s *settings) family(prefix string) *settings {
	family := &settings{given: map[string][]setting{}}
	for key, given := range s.given {
		if strings.HasPrefix(key, prefix) {
			family.given[key] = given
			delete(s.given, key)
		}
	}
	return family
}

func (s *settings) fail(format string, args ...any) {
	s.err = cmp.Or(s.err, orchestrators.Invalid(format, args...))
}

// read stores the value given under any of keys in target, and reports whether there was one.
func read[T comparable](s *settings, target *T, parse parser[T], keys ...string) bool {
	var first *setting
	s.known = append(s.known, keys...)
	for _, key := range keys {
		for _, given := range s.given[fold(key)] {
			value, err := parse(given.value)
			switch {
			case err != nil:
				s.fail("%s %s: %w", given.kind, key, err)
			case first == nil:
				*target, first = value, &given
			case value != *target:
				s.fail("%s %s is %.80q but %s %s is %.80q: give one value", first.kind, first.key, first.value, given.kind, given.key, given.value)
			}
		}
		delete(s.given, fold(key))
	}
	return first != nil
}

// readAll fills in the parts of spec that labels and annotations set.
func (s *settings) readAll(spec *Spec) error {
	spec.Probes = readProbes(s)
	spec.Scaling = readScaling(s)
	spec.Rollout = readRollout(s)
	spec.AsyncGiven = readAsync(s)
	spec.Private = readPrivate(s)
	readOverlap(s)
	readDomains(s)
	readProfileNames(s)
	// A misspelt key comes first, since it may be what made the others disagree.
	return cmp.Or(s.misspelt(), s.err)
}

func (s *settings) misspelt() error {
	for _, key := range slices.Sorted(maps.Keys(s.given)) {
		inFamily := slices.ContainsFunc([]string{scaleKeys, rolloutKeys, healthKeys, readyKeys}, func(family string) bool {
			return strings.HasPrefix(key, strings.TrimSuffix(family, "http."))
		})
		if !inFamily && !strings.Contains(key, "open") {
			continue
		}
		distance := func(known string) int { return levenshtein.ComputeDistance(key, fold(known)) }
		nearest := slices.MinFunc(s.known, func(a, b string) int { return distance(a) - distance(b) })
		if inFamily || distance(nearest) <= slipDistance {
			given := s.given[key][0]
			return orchestrators.Invalid("%s %.120q is not known: did you mean %s?", given.kind, given.key, nearest)
		}
	}
	return nil
}
