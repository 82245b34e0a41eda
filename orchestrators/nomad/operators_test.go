package nomad

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

type operatorCase struct {
	// have is nil on a node without the value.
	have     *string
	operator orchestrators.Operator
	want     string
	met      bool
}

func (c operatorCase) String() string {
	return fmt.Sprintf("%s %s %s", *cmp.Or(c.have, new("(unset)")), c.operator, c.want)
}

// TestOperatorsAgreeWithTheScheduler puts the same cases to a real Nomad.
var operatorCases = []operatorCase{
	{new("a"), "==", "a", true}, {new("a"), "==", "A", false}, {new("1.0"), "==", "1", false}, {nil, "==", "a", false},
	{new("a"), "!=", "a", false}, {new("a"), "!=", "b", true}, {nil, "!=", "a", true},

	{new("9"), "<", "10", true}, {new("10"), "<", "10", false}, {new("9x"), "<", "10x", false}, {nil, "<", "1", false},
	{new("10"), "<=", "10.0", true}, {new("10.5"), "<=", "10", false},
	{new("-1"), ">", "-2", true}, {new("b"), ">", "b", false}, {new("9007199254740993"), ">", "9007199254740992", true},
	{new("b"), ">=", "b", true}, {new("2"), ">=", "16", false},

	{new("fast-ssd"), "regexp", "ssd", true}, {new("fast-ssd"), "regexp", "^ssd", false}, {nil, "regexp", ".*", false},

	{new("1.10.0"), "version", ">= 1.9, < 2", true}, {new("2.0.0"), "version", "~> 1.9", false},
	{new("1.10.0-beta1"), "version", ">= 1.9", false}, {new("text"), "version", ">= 0", false},
	{new("1.10.0-beta1"), "semver", ">= 1.9.0", true}, {new("1.10.0-beta1"), "semver", ">= 1.10.0", false},
	{new("1.2.0"), "semver", "> 1.1.0, <= 1.2.0, != 1.1.5", true}, {new("1.2.0"), "semver", "1.2.0", true}, {new("1.2.0"), "semver", "< 1.2.0", false},

	{new("a, b,c"), "set_contains", "c, a", true}, {new("a,b"), "set_contains", "a,c", false}, {new("ab"), "set_contains", "a", false},
	{new("a,b"), "set_contains_all", "b,a", true}, {new("a,b"), "set_contains_all", "a,c", false},
	{new("a,b"), "set_contains_any", "c, b", true}, {new("a,b"), "set_contains_any", "c,d", false}, {nil, "set_contains_any", "a", false},

	{new("a"), "is_set", "", true}, {nil, "is_set", "", false},
	{new("a"), "is_not_set", "", false}, {nil, "is_not_set", "", true},
}

func TestOperators(t *testing.T) {
	for _, c := range operatorCases {
		constraint := orchestrators.Constraint{Field: orchestrators.NodeLabel, Key: "key", Operator: c.operator, Value: c.want}
		must.OK(t, checkConstraint(constraint))
		node := &api.Node{}
		if c.have != nil {
			node.Meta = map[string]string{"key": *c.have}
		}
		if got := satisfies(node, api.NewConstraint(target(constraint), string(c.operator), c.want)); got != c.met {
			t.Errorf("%s: got %v", c, got)
		}
	}
	for operator := range operators {
		if !slices.ContainsFunc(operatorCases, func(c operatorCase) bool { return string(c.operator) == operator }) {
			t.Errorf("%s has no case", operator)
		}
	}
}
