package nomad

import (
	"cmp"
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// operators holds the test that each makes of a value that is set.
var operators = map[string]func(have, want string) bool{
	string(orchestrators.Equal):    func(have, want string) bool { return have == want },
	string(orchestrators.NotEqual): func(have, want string) bool { return have != want },

	"<":  func(have, want string) bool { return order(have, want) < 0 },
	"<=": func(have, want string) bool { return order(have, want) <= 0 },
	">":  func(have, want string) bool { return order(have, want) > 0 },
	">=": func(have, want string) bool { return order(have, want) >= 0 },

	api.ConstraintRegex: func(have, want string) bool {
		matched, _ := regexp.MatchString(want, have)
		return matched
	},
	api.ConstraintVersion: inVersionRange,
	api.ConstraintSemver:  inSemverRange,

	api.ConstraintSetContains:    hasAll,
	api.ConstraintSetContainsAll: hasAll,
	api.ConstraintSetContainsAny: func(have, want string) bool {
		return slices.ContainsFunc(members(want), func(member string) bool { return hasAll(have, member) })
	},

	api.ConstraintAttributeIsSet:    func(_, _ string) bool { return true },
	api.ConstraintAttributeIsNotSet: func(_, _ string) bool { return false },
}

// order compares numbers as numbers, and anything else as text.
func order(a, b string) int {
	i, errA := strconv.ParseInt(a, 10, 64)
	j, errB := strconv.ParseInt(b, 10, 64)
	if errA == nil && errB == nil {
		return cmp.Compare(i, j)
	}
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	if errA == nil && errB == nil {
		return cmp.Compare(x, y)
	}
	return cmp.Compare(a, b)
}

// inVersionRange lets a prerelease meet only a range that names a prerelease of the same release.
func inVersionRange(have, want string) bool {
	found, errFound := version.NewVersion(have)
	allowed, errAllowed := version.NewConstraint(want)
	return errFound == nil && errAllowed == nil && allowed.Check(found)
}

// inSemverRange orders a prerelease like any other version, just before its release.
func inSemverRange(have, want string) bool {
	found, err := version.NewVersion(have)
	return err == nil && !slices.ContainsFunc(members(want), func(term string) bool {
		comparison, bound, err := parseSemverTerm(term)
		return err != nil || !slices.Contains(semverComparisons[comparison], found.Compare(bound))
	})
}

// semverComparisons holds the results of Compare that each accepts.
var semverComparisons = map[string][]int{"": {0}, "=": {0}, "!=": {-1, 1}, "<": {-1}, "<=": {-1, 0}, ">": {1}, ">=": {0, 1}}

// parseSemverTerm reads a term such as ">= 1.2.0".
func parseSemverTerm(term string) (comparison string, bound *version.Version, err error) {
	number := strings.TrimLeft(term, "!=<>")
	if comparison = strings.TrimSuffix(term, number); semverComparisons[comparison] == nil {
		return "", nil, errors.ErrUnsupported
	}
	bound, err = version.NewSemver(strings.TrimLeft(number, " "))
	return comparison, bound, err
}

func hasAll(have, want string) bool {
	return !slices.ContainsFunc(members(want), func(member string) bool { return !slices.Contains(members(have), member) })
}

func members(list string) []string {
	var all []string
	for member := range strings.SplitSeq(list, ",") {
		all = append(all, strings.TrimSpace(member))
	}
	return all
}

// checkOperand refuses a right-hand side that would fail Nomad's validation of the job.
func checkOperand(operator, value string) error {
	switch operator {
	case api.ConstraintRegex:
		_, err := regexp.Compile(value)
		return err
	case api.ConstraintVersion:
		if _, err := version.NewConstraint(value); err != nil {
			return errors.New(`write the versions like ">= 1.2, < 2" or "~> 1.2"`)
		}
	case api.ConstraintSemver:
		for term := range strings.SplitSeq(value, ",") {
			if _, _, err := parseSemverTerm(strings.Trim(term, " ")); err != nil {
				return errors.New(`write the versions like ">= 1.2.0, < 2.0.0"`)
			}
		}
	}
	return nil
}
