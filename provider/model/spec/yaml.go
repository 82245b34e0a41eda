package spec

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
	"go.yaml.in/yaml/v3"
)

// A reader takes in one value of a YAML file. Decoding into structs would lose the lines of mistakes.
type reader func(*yaml.Node) error

// lineError is a mistake and its place.
type lineError struct {
	line int
	error
}

func (e lineError) Error() string { return fmt.Sprintf("line %d: %v", e.line, e.error) }

// read follows an alias, and gives a mistake its line unless it has one.
func (r reader) read(node *yaml.Node) error {
	if node.Kind == yaml.AliasNode {
		node = node.Alias
	}
	return at(node, r(node))
}

func isEmpty(node *yaml.Node) bool { return node.ShortTag() == "!!null" }

func at(node *yaml.Node, err error) error {
	if _, placed := errors.AsType[lineError](err); err == nil || placed {
		return err
	}
	return lineError{node.Line, err}
}

// scalar reads one value as it is written.
func scalar(take func(text string) error) reader {
	return func(node *yaml.Node) error {
		if node.Kind != yaml.ScalarNode {
			return errors.New("expected one value, not a list or keys: put it in quotes if it holds {, [ or a colon")
		}
		if isEmpty(node) {
			return errors.New("the value is missing: give one, or remove its key")
		}
		return take(node.Value)
	}
}

func into[T any](target *T, parse func(string) (T, error)) reader {
	return scalar(func(text string) (err error) {
		*target, err = parse(text)
		return err
	})
}

// list reads each item of a list, or a single one that stands alone.
func list(item reader) reader {
	return func(node *yaml.Node) error {
		if node.Kind != yaml.SequenceNode && !isEmpty(node) {
			return item(node)
		}
		for _, child := range node.Content {
			if err := item.read(child); err != nil {
				return err
			}
		}
		return nil
	}
}

// listInto reads a list of values, without repeats.
func listInto[T comparable](target *[]T, parse func(string) (T, error)) reader {
	return list(scalar(func(text string) error {
		item, err := parse(text)
		*target = union(*target, []T{item})
		return err
	}))
}

// entries reads keys of the writer's choice. No two may be the same once canonical has seen them.
func entries(canonical func(string) string, entry func(key string, value *yaml.Node) error) reader {
	return func(node *yaml.Node) error {
		if node.Kind != yaml.MappingNode && !isEmpty(node) {
			return errors.New("expected keys, each written as KEY: VALUE")
		}
		lines := map[string]int{}
		for pair := range slices.Chunk(node.Content, 2) {
			key := pair[0]
			if line, repeated := lines[canonical(key.Value)]; repeated {
				return at(key, fmt.Errorf("%.80q is also on line %d: give it once", key.Value, line))
			}
			lines[canonical(key.Value)] = key.Line
			if err := entry(key.Value, pair[1]); err != nil {
				return at(key, err)
			}
		}
		return nil
	}
}

// looseKey makes readOnly, readonly, read_only and read-only the same.
func looseKey(key string) string { return strings.NewReplacer("_", "", "-", "").Replace(fold(key)) }

// fields reads the keys that it is given, and refuses any other.
func fields(readers map[string]reader) reader {
	known := slices.Sorted(maps.Keys(readers))
	return entries(looseKey, func(key string, value *yaml.Node) error {
		distance := func(name string) int { return levenshtein.ComputeDistance(looseKey(key), looseKey(name)) }
		nearest := slices.MinFunc(known, func(a, b string) int { return distance(a) - distance(b) })
		switch d := distance(nearest); {
		case d > slipDistance:
			return fmt.Errorf("the key %.80q is not known here: use %s", key, strings.Join(known, ", "))
		case d > 0:
			return fmt.Errorf("the key %.80q is not known here: did you mean %s?", key, nearest)
		}
		return readers[nearest].read(value)
	})
}

// keysOr reads keys with one reader, and anything else with the other.
func keysOr(keys, other reader) reader {
	return func(node *yaml.Node) error {
		if node.Kind == yaml.MappingNode {
			return keys(node)
		}
		return other(node)
	}
}

// matching returns a parser of the texts that match the pattern, without their surrounding space.
func matching(pattern, what string) parser[string] {
	whole := regexp.MustCompile(`^(?:` + pattern + `)$`)
	return func(text string) (string, error) {
		if text = strings.TrimSpace(text); !whole.MatchString(text) {
			return "", fmt.Errorf("%.80q is not %s", text, what)
		}
		return text, nil
	}
}
