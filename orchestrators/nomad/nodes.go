package nomad

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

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

// matchingNodes returns the nodes that meet the spec's constraints and platforms.
// A dry run would tell too, but Nomad refuses one to a workload identity.
func (d *Driver) matchingNodes(ctx context.Context, spec orchestrators.WorkloadSpec, nodes []*api.NodeListStub) ([]*api.NodeListStub, error) {
	job := jobWithPlacement("", spec)
	nodes = slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool { return !inPoolAndDatacenters(node, job) })
	if len(job.Constraints) == 0 {
		return nodes, nil
	}
	err := inParallel(ctx, len(nodes), func(ctx context.Context, i int) error {
		node, err := get[*api.Node](ctx, d.reads, "/v1/node/"+nodes[i].ID, nil)
		if err == nil && slices.ContainsFunc(job.Constraints, func(c *api.Constraint) bool { return !satisfies(node, c) }) {
			nodes[i] = nil
		}
		return classify("read a node", err)
	})
	return slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool { return node == nil }), err
}

// isSchedulable reports whether a node takes new allocations.
func isSchedulable(node *api.NodeListStub) bool {
	docker := node.Drivers["docker"]
	return node.Status == api.NodeStatusReady && node.SchedulingEligibility == api.NodeSchedulingEligible && docker != nil && docker.Healthy
}

// inPoolAndDatacenters reports whether a node is in the job's pool and datacenters.
func inPoolAndDatacenters(node *api.NodeListStub, job *api.Job) bool {
	pool := *cmp.Or(job.NodePool, new(api.NodePoolDefault))
	return node.NodeResources != nil &&
		(pool == api.NodePoolAll || pool == node.NodePool) &&
		slices.ContainsFunc(job.Datacenters, func(pattern string) bool {
			matched, _ := path.Match(pattern, node.Datacenter)
			return matched
		})
}

// satisfies tests a node as the scheduler does.
func satisfies(node *api.Node, c *api.Constraint) bool {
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
