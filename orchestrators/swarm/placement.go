package swarm

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// placement translates the constraints, platforms and spread of a checked spec.
func placement(spec orchestrators.WorkloadSpec) *swarm.Placement {
	placement := &swarm.Placement{Constraints: expressions(spec.Constraints), Platforms: nodePlatforms(spec.Platforms), Preferences: preferences(spec.Grants.Spread)}
	// The volume is on one node, so a count that is raised by hand starts no second writer.
	if spec.Grants.SoleWriter() {
		placement.MaxReplicas = 1
	}
	return placement
}

// matching returns the nodes that the scheduler accepts for a placement, which may be nil.
func (nodes nodesByID) matching(placement *swarm.Placement) nodesByID {
	if placement == nil {
		return nodes
	}
	matching := maps.Clone(nodes)
	maps.DeleteFunc(matching, func(_ string, node swarm.Node) bool {
		return !supports(node, placement.Platforms) ||
			slices.ContainsFunc(placement.Constraints, func(constraint string) bool { return !meets(node, constraint) })
	})
	return matching
}

// runsOn lists the nodes' architectures, as uname spells them, that run an image's.
// The scheduler knows only the spellings of amd64 and arm64, and Docker's CLI lets
// an arm image go anywhere. A 32-bit image runs on its 64-bit kernel, which a
// Raspberry Pi reports even under a 32-bit system.
var runsOn = map[string][]string{
	"amd64":    {"x86_64"},
	"386":      {"i386", "i486", "i586", "i686", "x86_64"},
	"arm64":    {"aarch64"},
	"arm":      {"armv5tel", "armv5tejl", "armv6l", "armv7l", "armv8l", "aarch64"},
	"loong64":  {"loongarch64"},
	"mips64le": {"mips64"},
}

// nodePlatforms returns the platforms of the nodes that can run an image.
func nodePlatforms(image []orchestrators.Platform) []swarm.Platform {
	var platforms []swarm.Platform
	for _, built := range image {
		for _, arch := range append([]string{built.Arch}, runsOn[built.Arch]...) {
			if platform := (swarm.Platform{OS: built.OS, Architecture: arch}); !slices.Contains(platforms, platform) {
				platforms = append(platforms, platform)
			}
		}
	}
	return platforms
}

// supports tests a node against nodePlatforms' result, as the scheduler does. What is empty matches anything.
func supports(node swarm.Node, platforms []swarm.Platform) bool {
	has := node.Description.Platform
	return len(platforms) == 0 || slices.ContainsFunc(platforms, func(p swarm.Platform) bool {
		return cmp.Or(p.OS, has.OS) == has.OS && cmp.Or(p.Architecture, has.Architecture) == has.Architecture
	})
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
