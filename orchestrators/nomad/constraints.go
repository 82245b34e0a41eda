package nomad

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// target returns Nomad's name for the field that c tests, or "" if it has none.
func target(c orchestrators.Constraint) string {
	name, found := map[orchestrators.NodeField]string{
		orchestrators.NodeID:         "node.unique.id",
		orchestrators.NodeName:       "node.unique.name",
		orchestrators.NodeOS:         "attr.kernel.name",
		orchestrators.NodeArch:       "attr.cpu.arch",
		orchestrators.NodeLabel:      "meta." + c.Key,
		orchestrators.NodeDatacenter: "node.datacenter",
		orchestrators.NodePool:       "node.pool",
		orchestrators.NodeClass:      "node.class",
		orchestrators.NodeAttribute:  "attr." + c.Key,
	}[c.Field]
	if !found {
		return ""
	}
	return "${" + name + "}"
}

func checkConstraint(c orchestrators.Constraint) error {
	switch {
	case target(c) == "":
		return orchestrators.Invalid("constraints: %q tests something that only Swarm has: set meta on the Nomad clients, and test that as node.labels.KEY", c.Text)
	case operators[string(c.Operator)] == nil:
		return orchestrators.Invalid("constraints: %q has an unknown operator: use one of %s", c.Text, strings.Join(slices.Sorted(maps.Keys(operators)), " "))
	case strings.HasPrefix(c.Value, "${"):
		return orchestrators.Invalid("constraints: Nomad would expand the value in %q: compare with plain text", c.Text)
	}
	if err := checkOperand(string(c.Operator), c.Value); err != nil {
		return orchestrators.Invalid("constraints: %q: %w", c.Text, err)
	}
	return nil
}

// alsoRunsOn holds the 64-bit clients that run a 32-bit image.
var alsoRunsOn = map[string][]string{"386": {"amd64"}, "arm": {"arm64"}}

// platformConstraints keeps a job to the platforms of one OS, Linux if there is a
// choice: Nomad's constraints must all hold, so they cannot name alternative pairs.
func platformConstraints(platforms []orchestrators.Platform) []orchestrators.Constraint {
	if len(platforms) == 0 {
		return nil
	}
	system := platforms[max(0, slices.IndexFunc(platforms, func(p orchestrators.Platform) bool { return p.OS == "linux" }))].OS
	var architectures []string
	for _, p := range platforms {
		if p.OS == system {
			architectures = append(append(architectures, p.Arch), alsoRunsOn[p.Arch]...)
		}
	}
	return []orchestrators.Constraint{anyOf(orchestrators.NodeOS, system), anyOf(orchestrators.NodeArch, architectures...)}
}

// anyOf uses a regular expression, because that can quote whatever text a registry gave.
func anyOf(field orchestrators.NodeField, values ...string) orchestrators.Constraint {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = regexp.QuoteMeta(value)
	}
	return orchestrators.Constraint{Field: field, Operator: api.ConstraintRegex, Value: "^(" + strings.Join(quoted, "|") + ")$"}
}

// jobWithPlacement returns a job without groups that may run where the spec's constraints
// and platforms allow. Unless a constraint names pools it stays in the default
// pool, since operators use the others to set nodes aside.
func jobWithPlacement(id string, spec orchestrators.WorkloadSpec) *api.Job {
	job := &api.Job{ID: &id, Name: &id, Type: new(api.JobTypeService)}
	for _, c := range slices.Concat(spec.Constraints, platformConstraints(spec.Platforms)) {
		switch equal := c.Operator == orchestrators.Equal; {
		case c.Field == orchestrators.NodeDatacenter && equal:
			job.Datacenters = append(job.Datacenters, c.Value)
			continue
		case c.Field == orchestrators.NodePool && equal && (job.NodePool == nil || *job.NodePool == api.NodePoolAll):
			job.NodePool = new(c.Value)
			continue
		case c.Field == orchestrators.NodePool && job.NodePool == nil:
			job.NodePool = new(api.NodePoolAll)
		}
		job.Constrain(api.NewConstraint(target(c), string(c.Operator), c.Value))
	}
	if len(job.Datacenters) == 0 {
		job.Datacenters = []string{"*"}
	}
	return job
}

// checkAllPools refuses a job in the pool "all" on Nomad 2.0.1. Its servers deny
// a client such an allocation, and with it every other one that it asks for.
func (d *Driver) checkAllPools(ctx context.Context, job *api.Job) error {
	if job.NodePool == nil || *job.NodePool != api.NodePoolAll {
		return nil
	}
	servers, err := get[api.ServerMembers](ctx, d.reads, "/v1/agent/members", nil)
	for _, server := range servers.Members {
		if release, _, _ := strings.Cut(server.Tags["build"], "+"); release == "2.0.1" && server.Status == "alive" {
			return orchestrators.Invalid("constraints: Nomad 2.0.1 cannot run a job across node pools: name one with node.pool == NAME, or upgrade Nomad")
		}
	}
	return classify("list servers", err)
}
