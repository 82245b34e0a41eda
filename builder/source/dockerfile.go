package source

import (
	"bytes"
	"encoding/csv"
	"maps"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/containerd/platforms"
	"github.com/moby/buildkit/frontend/dockerfile/parser"
	"github.com/moby/buildkit/frontend/dockerfile/shell"
)

// Inputs is what a Dockerfile takes from outside its context.
type Inputs struct {
	// Images are named as the Dockerfile names them, with its arguments filled in.
	Images []string
	// Stages are the names of its stages, in lower case.
	Stages []string
	// Unknown is whether it may take something that no digest describes, as an ADD of a URL does.
	Unknown bool
}

// remoteSource matches a URL, Git's user@host:path, and a variable, which may hold either.
var remoteSource = regexp.MustCompile(`://|^[^/]+@[^/]+:|\$`)

// Inputs leaves it to BuildKit to say what is wrong with a Dockerfile.
func (a *Archive) Inputs(targets []string) Inputs {
	parsed, err := parser.Parse(bytes.NewReader(a.dockerfile))
	if err != nil {
		return Inputs{Unknown: true}
	}
	var all Inputs
	for _, target := range targets {
		s := scanner{lexer: shell.NewLex(parsed.EscapeToken), given: a.Config.BuildArgs, args: platformArgs(target)}
		for name := range s.args {
			s.declare(name)
		}
		s.scan(parsed.AST.Children)
		all = Inputs{Images: append(all.Images, s.Images...), Stages: s.Stages, Unknown: all.Unknown || s.Unknown}
	}
	all.Images = slices.Compact(slices.Sorted(slices.Values(all.Images)))
	return all
}

// arguments is a shell.EnvGetter.
type arguments map[string]string

func (a arguments) Get(name string) (string, bool) { value, ok := a[name]; return value, ok }
func (a arguments) Keys() []string                 { return slices.Collect(maps.Keys(a)) }

func platformArgs(target string) arguments {
	args := arguments{}
	for prefix, name := range map[string]string{"BUILD": "linux/" + runtime.GOARCH, "TARGET": target} {
		platform, _ := platforms.Parse(name) // the caller has checked it
		args[prefix+"PLATFORM"], args[prefix+"OS"], args[prefix+"ARCH"], args[prefix+"VARIANT"] = name, platform.OS, platform.Architecture, platform.Variant
	}
	return args
}

// scanner reads a Dockerfile for one platform.
type scanner struct {
	Inputs
	lexer *shell.Lex
	given map[string]string
	args  arguments // those above the first FROM, which alone can name an image
}

func (s *scanner) scan(instructions []*parser.Node) {
	var copied []string
	stages, inStage := map[string]bool{}, false
	for _, instruction := range instructions {
		var words []string
		for word := instruction.Next; word != nil; word = word.Next {
			words = append(words, word.Value)
		}
		switch command := strings.ToLower(instruction.Value); {
		case command == "arg" && !inStage:
			for _, word := range words {
				s.declare(word)
			}
		case command == "from" && len(words) > 0:
			inStage = true
			if base := s.expand(words[0]); !stages[strings.ToLower(base)] {
				s.addImage(base)
			}
			if len(words) == 3 {
				stages[strings.ToLower(words[2])] = true
			}
		case command == "add" && len(words) > 0:
			s.Unknown = s.Unknown || slices.ContainsFunc(words[:len(words)-1], remoteSource.MatchString)
		case command == "copy" || command == "run":
			copied = append(copied, fromFlags(instruction.Flags)...)
		}
	}
	for _, from := range copied {
		if _, err := strconv.Atoi(from); err != nil && !stages[strings.ToLower(from)] {
			s.addImage(from)
		}
	}
	s.Stages = slices.Sorted(maps.Keys(stages))
}

// declare takes NAME or NAME=DEFAULT.
func (s *scanner) declare(word string) {
	name, fallback, hasDefault := strings.Cut(word, "=")
	if value, given := s.given[name]; given {
		s.args[name] = value
	} else if hasDefault {
		s.args[name] = s.expand(fallback)
	}
}

// expand gives up on long values, since each ARG can double the one before it.
func (s *scanner) expand(word string) string {
	value, _, err := s.lexer.ProcessWord(word, s.args)
	if err != nil || len(value) > maxPath {
		s.Unknown = true
		return ""
	}
	return value
}

func (s *scanner) addImage(name string) {
	if name != "" && name != "scratch" {
		s.Images = append(s.Images, name)
	}
}

// fromFlags returns what COPY --from and RUN --mount=from name.
func fromFlags(flags []string) (names []string) {
	for _, flag := range flags {
		fields := []string{strings.TrimPrefix(flag, "--")}
		if mount, ok := strings.CutPrefix(flag, "--mount="); ok {
			fields, _ = csv.NewReader(strings.NewReader(mount)).Read()
		}
		for _, field := range fields {
			if key, name, _ := strings.Cut(field, "="); strings.EqualFold(key, "from") {
				names = append(names, name)
			}
		}
	}
	return names
}
