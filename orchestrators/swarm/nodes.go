package swarm

import (
	"cmp"
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

type nodesByID map[string]swarm.Node

func (d *Driver) listNodes(ctx context.Context) (nodesByID, error) {
	list, err := d.engine.NodeList(ctx, swarm.NodeListOptions{})
	if err != nil {
		return nil, classify(err)
	}
	nodes := make(nodesByID, len(list))
	for _, node := range list {
		nodes[node.ID] = node
	}
	return nodes, nil
}

// lost reports whether a task's node is down or has left. A node whose state is
// unknown, as all are after a change of leader, is neither.
func (nodes nodesByID) lost(task swarm.Task) bool {
	node, exists := nodes[task.NodeID]
	return task.NodeID != "" && (!exists || node.Status.State == swarm.NodeStateDown)
}

// isOpen reports whether a node takes new tasks.
func isOpen(node swarm.Node) bool {
	return node.Status.State == swarm.NodeStateReady && node.Spec.Availability == swarm.NodeAvailabilityActive
}

// matching returns the nodes that meet the constraints.
func (nodes nodesByID) matching(constraints []string) nodesByID {
	matching := maps.Clone(nodes)
	maps.DeleteFunc(matching, func(_ string, node swarm.Node) bool {
		return slices.ContainsFunc(constraints, func(constraint string) bool { return !meets(node, constraint) })
	})
	return matching
}

// nodeField is Swarm's name for a field, and where a node keeps it. A name that
// ends in a dot is followed by a key.
type nodeField struct {
	name string
	read func(node swarm.Node, key string) string
}

var nodeFields = map[orchestrators.NodeField]nodeField{
	orchestrators.NodeID:      {"node.id", func(n swarm.Node, _ string) string { return n.ID }},
	orchestrators.NodeName:    {"node.hostname", func(n swarm.Node, _ string) string { return n.Description.Hostname }},
	orchestrators.NodeRole:    {"node.role", func(n swarm.Node, _ string) string { return string(n.Spec.Role) }},
	orchestrators.NodeOS:      {"node.platform.os", func(n swarm.Node, _ string) string { return n.Description.Platform.OS }},
	orchestrators.NodeArch:    {"node.platform.arch", func(n swarm.Node, _ string) string { return n.Description.Platform.Architecture }},
	orchestrators.NodeLabel:   {"node.labels.", func(n swarm.Node, key string) string { return n.Spec.Labels[key] }},
	orchestrators.EngineLabel: {"engine.labels.", func(n swarm.Node, key string) string { return n.Description.Engine.Labels[key] }},
}

// unameArch is how nodes spell the architectures that Go spells otherwise.
var unameArch = map[string]string{"amd64": "x86_64", "arm64": "aarch64", "arm": "armv7l", "386": "i686"}

var (
	constraintKey   = regexp.MustCompile(`^[\w.-]+$`)
	constraintValue = regexp.MustCompile(`^[\w :.*()?+\[\]\\^$|/-]+$`)
)

func checkConstraint(c orchestrators.Constraint) error {
	field, known := nodeFields[c.Field]
	switch {
	case !known:
		return orchestrators.Invalid("constraints: %q: Swarm nodes have no %s: give them a label and use node.labels.KEY", c.Text, c.Field)
	case c.Operator != orchestrators.Equal && c.Operator != orchestrators.NotEqual:
		return orchestrators.Invalid("constraints: %q: Swarm has no operator %s: use == or !=", c.Text, c.Operator)
	case strings.HasSuffix(field.name, ".") && !constraintKey.MatchString(c.Key):
		return orchestrators.Invalid("constraints: %q: on Swarm, use a key of letters, digits, dots, dashes and underscores", c.Text)
	case !constraintValue.MatchString(strings.TrimSpace(c.Value)):
		return orchestrators.Invalid(`constraints: %q: on Swarm, use a value of letters, digits, spaces and _-:.*()?+[]\^$|/`, c.Text)
	}
	return nil
}

// expressions writes checked constraints as Swarm reads them.
func expressions(constraints []orchestrators.Constraint) []string {
	var written []string
	for _, c := range constraints {
		value := strings.TrimSpace(c.Value)
		if c.Field == orchestrators.NodeArch {
			value = cmp.Or(unameArch[value], value)
		}
		written = append(written, nodeFields[c.Field].name+c.Key+string(c.Operator)+value)
	}
	return written
}

// meets tests a node against one of expressions' results, as the scheduler does.
func meets(node swarm.Node, expression string) bool {
	name, value, equal := strings.Cut(expression, string(orchestrators.Equal))
	if !equal {
		name, value, _ = strings.Cut(expression, string(orchestrators.NotEqual))
	}
	for _, field := range nodeFields {
		if key, ok := strings.CutPrefix(name, field.name); ok {
			return strings.EqualFold(field.read(node, key), value) == equal
		}
	}
	return false
}
