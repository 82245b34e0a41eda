package nomad

import (
	"cmp"
	"context"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hashicorp/go-version"
	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// listNodes returns at least one node.
func (d *Driver) listNodes(ctx context.Context) ([]*api.NodeListStub, error) {
	nodes, err := get[[]*api.NodeListStub](ctx, d.reads, "/v1/nodes", &api.QueryOptions{Params: map[string]string{"resources": "true"}})
	if err == nil && len(nodes) == 0 {
		return nil, orchestrators.Errorf(orchestrators.ErrUnavailable, "no client has joined the Nomad cluster at %s", d.address)
	}
	return nodes, classify("list nodes", err)
}

// matchingNodes returns the nodes that meet the constraints.
// A dry run would tell too, but Nomad refuses one to a workload identity.
func (d *Driver) matchingNodes(ctx context.Context, constraints []orchestrators.Constraint, nodes []*api.NodeListStub) ([]*api.NodeListStub, error) {
	job := placedJob("", constraints)
	nodes = slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool { return !inScope(node, job) })
	if len(job.Constraints) == 0 {
		return nodes, nil
	}
	err := inParallel(ctx, len(nodes), func(ctx context.Context, i int) error {
		node, err := get[*api.Node](ctx, d.reads, "/v1/node/"+nodes[i].ID, nil)
		if err == nil && slices.ContainsFunc(job.Constraints, func(c *api.Constraint) bool { return !meets(node, c) }) {
			nodes[i] = nil
		}
		return classify("read a node", err)
	})
	return slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool { return node == nil }), err
}

// isOpen reports whether a node takes new allocations.
func isOpen(node *api.NodeListStub) bool {
	docker := node.Drivers["docker"]
	return node.Status == api.NodeStatusReady && node.SchedulingEligibility == api.NodeSchedulingEligible && docker != nil && docker.Healthy
}

// inScope reports whether a node is in the job's pool and datacenters.
func inScope(node *api.NodeListStub, job *api.Job) bool {
	pool := *cmp.Or(job.NodePool, new(api.NodePoolDefault))
	return node.NodeResources != nil &&
		(pool == api.NodePoolAll || pool == node.NodePool) &&
		slices.ContainsFunc(job.Datacenters, func(pattern string) bool {
			matched, _ := path.Match(pattern, node.Datacenter)
			return matched
		})
}

// meets tests a node as the scheduler does.
func meets(node *api.Node, c *api.Constraint) bool {
	value, set := valueOf(node, c.LTarget)
	if !set {
		// An unset value is compared as empty by != alone.
		return c.Operand == api.ConstraintAttributeIsNotSet || c.Operand == string(orchestrators.NotEqual) && c.RTarget != ""
	}
	return operators[c.Operand](value, c.RTarget)
}

// valueOf reads what target names.
func valueOf(node *api.Node, target string) (value string, set bool) {
	switch family, key, _ := strings.Cut(target[len("${"):len(target)-len("}")], "."); family {
	case "attr":
		value, set = node.Attributes[key]
	case "meta":
		value, set = node.Meta[key]
	default:
		value, set = map[string]string{
			"unique.id": node.ID, "unique.name": node.Name, "datacenter": node.Datacenter, "pool": node.NodePool, "class": node.NodeClass,
		}[key]
	}
	return value, set
}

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
	api.ConstraintVersion: inRange,
	api.ConstraintSemver:  inRange,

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
	x, errA := strconv.ParseFloat(a, 64)
	y, errB := strconv.ParseFloat(b, 64)
	if errA != nil || errB != nil {
		return cmp.Compare(a, b)
	}
	return cmp.Compare(x, y)
}

// inRange counts a prerelease as its release. Nomad is stricter, so a rollout
// to such a node may end at its deadline rather than at once.
func inRange(have, want string) bool {
	found, errFound := version.NewVersion(have)
	allowed, errAllowed := version.NewConstraint(want)
	return errFound == nil && errAllowed == nil && (allowed.Check(found) || allowed.Check(found.Core()))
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
