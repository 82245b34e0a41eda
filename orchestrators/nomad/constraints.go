package nomad

import (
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
	case c.Operator == api.ConstraintRegex:
		if _, err := regexp.Compile(c.Value); err != nil {
			return orchestrators.Invalid("constraints: %q: %w", c.Text, err)
		}
	}
	return nil
}

// placedJob returns a job without groups that may run where the constraints allow.
// Unless one names pools it stays in the default pool, since operators use
// the others to set nodes aside.
func placedJob(id string, constraints []orchestrators.Constraint) *api.Job {
	job := &api.Job{ID: &id, Name: &id, Type: new(api.JobTypeService)}
	for _, c := range constraints {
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
