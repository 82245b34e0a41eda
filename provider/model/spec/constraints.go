package spec

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// constraintParts matches a key, bare or in ${}, an operator in signs or as a word, and the rest.
var constraintParts = regexp.MustCompile(`^(?:\$\{\s*([\w./-]+)\s*\}|([\w./-]+))(?:\s*([=!<>~]+)|\s+(\w+)(?:\s|$))\s*(.*)$`)

// nodeFields holds the spellings of Swarm, Nomad and Kubernetes.
var nodeFields = map[string]orchestrators.NodeField{
	"node.id":                 orchestrators.NodeID,
	"node.unique.id":          orchestrators.NodeID,
	"node.hostname":           orchestrators.NodeName,
	"node.unique.name":        orchestrators.NodeName,
	"kubernetes.io/hostname":  orchestrators.NodeName,
	"node.platform.os":        orchestrators.NodeOS,
	"attr.kernel.name":        orchestrators.NodeOS,
	"kubernetes.io/os":        orchestrators.NodeOS,
	"beta.kubernetes.io/os":   orchestrators.NodeOS,
	"node.platform.arch":      orchestrators.NodeArch,
	"attr.cpu.arch":           orchestrators.NodeArch,
	"kubernetes.io/arch":      orchestrators.NodeArch,
	"beta.kubernetes.io/arch": orchestrators.NodeArch,
	"node.role":               orchestrators.NodeRole,
	"node.datacenter":         orchestrators.NodeDatacenter,
	"datacenter":              orchestrators.NodeDatacenter,
	"node.pool":               orchestrators.NodePool,
	"node_pool":               orchestrators.NodePool,
	"node.class":              orchestrators.NodeClass,
}

// keyedFields holds the prefixes that are followed by a key. None is a prefix of another.
var keyedFields = map[string]orchestrators.NodeField{
	"node.labels.":   orchestrators.NodeLabel,
	"meta.":          orchestrators.NodeLabel,
	"node.meta.":     orchestrators.NodeLabel,
	"engine.labels.": orchestrators.EngineLabel,
	"attr.":          orchestrators.NodeAttribute,
}

var operators = map[string]orchestrators.Operator{
	"=": orchestrators.Equal, "==": orchestrators.Equal, "is": orchestrators.Equal,
	"!=": orchestrators.NotEqual, "not": orchestrators.NotEqual,
	"<": "<", "<=": "<=", ">": ">", ">=": ">=",
	"regexp": "regexp", "version": "version", "semver": "semver",
	"set_contains": "set_contains", "set_contains_all": "set_contains_all", "set_contains_any": "set_contains_any",
	"is_set": "is_set", "is_not_set": "is_not_set",
}

var goArchitectures = map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64"}

func parseConstraints(texts []string) ([]orchestrators.Constraint, error) {
	var constraints []orchestrators.Constraint
	for _, text := range texts {
		if text = strings.TrimSpace(text); text == "" {
			continue
		}
		constraint, err := parseConstraint(text)
		if err != nil {
			return nil, orchestrators.Invalid("constraints: %.120q: %w", text, err)
		}
		constraints = append(constraints, constraint)
	}
	return constraints, nil
}

func parseConstraint(text string) (orchestrators.Constraint, error) {
	c := orchestrators.Constraint{Text: text}
	parts := constraintParts.FindStringSubmatch(text)
	if parts == nil || strings.ContainsFunc(parts[5], unicode.IsControl) {
		return c, errors.New(`write it like "disk=ssd", "node.labels.disk != hdd" or "${meta.disk} = ssd"`)
	}
	var err error
	if c.Field, c.Key, err = parseNodeField(parts[1] + parts[2]); err != nil {
		return c, err
	}
	operator := strings.ToLower(parts[3] + parts[4])
	if c.Operator = operators[operator]; c.Operator == "" {
		return c, fmt.Errorf("the operator %.40q is not supported: use == or !=, or on Nomad also <, <=, >, >=, regexp, version, semver, set_contains, set_contains_any, is_set or is_not_set", operator)
	}
	c.Value = unquote(parts[5])
	switch takesValue := !strings.HasSuffix(operator, "_set"); {
	case takesValue && c.Value == "":
		return c, fmt.Errorf("give a value after %s", operator)
	case !takesValue && c.Value != "":
		return c, fmt.Errorf("%s takes no value", operator)
	case strings.Contains(c.Value, "${"):
		return c, errors.New("a value cannot refer to a node: put ${...} on the left only")
	case c.Operator == "regexp":
		_, err = regexp.Compile(c.Value)
	case c.Operator == orchestrators.Equal || c.Operator == orchestrators.NotEqual:
		c.Value, err = canonicalValue(c.Field, c.Value)
	}
	return c, err
}

func parseNodeField(name string) (field orchestrators.NodeField, key string, err error) {
	folded := strings.ToLower(name)
	if field, ok := nodeFields[folded]; ok {
		return field, "", nil
	}
	for prefix, field := range keyedFields {
		if len(name) > len(prefix) && strings.HasPrefix(folded, prefix) {
			return field, name[len(prefix):], nil
		}
	}
	// With a slash it is a label in the style of Kubernetes: node.kubernetes.io/instance-type.
	reserved := strings.HasPrefix(folded, "node.") || strings.HasPrefix(folded, "engine.") || keyedFields[folded] != ""
	if reserved && !strings.Contains(name, "/") {
		return "", "", fmt.Errorf("a node has no field %.80q: use node.id, node.hostname, node.role, node.platform.os, node.platform.arch, node.datacenter, node.pool, node.class or node.labels.KEY", name)
	}
	return orchestrators.NodeLabel, name, nil
}

func canonicalValue(field orchestrators.NodeField, value string) (string, error) {
	switch field {
	case orchestrators.NodeArch:
		return cmp.Or(goArchitectures[fold(value)], fold(value)), nil
	case orchestrators.NodeOS:
		return fold(value), nil
	case orchestrators.NodeRole:
		return oneOf("manager", "worker")(value)
	default:
		return value, nil
	}
}

func unquote(value string) string {
	if n := len(value); n >= 2 && value[0] == value[n-1] && (value[0] == '"' || value[0] == '\'') {
		return value[1 : n-1]
	}
	return value
}
