//go:build integration

package integration

import (
	"flag"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// frontDoorFiles hold the tests that depend most on what answers on port 8080.
var frontDoorFiles = []string{"access", "api", "async", "calls", "lifecycle", "logs", "monitoring", "namespaces", "shipped", "stacks", "streams"}

// skipWithoutTheGateway leaves out what a run beside the gateway shows too, and with -short all but the front door.
func skipWithoutTheGateway() {
	flag.Parse()
	skipped := testsOfOwnProviders()
	if testing.Short() {
		for _, path := range must.Value(filepath.Glob("*_test.go")) {
			if !slices.Contains(frontDoorFiles, strings.TrimSuffix(path, "_test.go")) {
				skipped = slices.AppendSeq(skipped, maps.Keys(namesUsedByEachFunction(path)))
			}
		}
	}
	if skip := flag.Lookup("test.skip").Value; skip.String() == "" {
		_ = skip.Set("^(" + strings.Join(skipped, "|") + ")$") // any text is a value
	}
}

// testsOfOwnProviders reads this package's source for the tests that start a provider or a
// queue and never touch the shipped ones, also through helpers. A list would go stale.
func testsOfOwnProviders() (tests []string) {
	uses := namesUsedByEachFunction("*_test.go")
	for _, test := range slices.Sorted(maps.Keys(uses)) {
		reached := map[string]bool{}
		var reach func(name string)
		reach = func(name string) {
			if !reached[name] {
				reached[name] = true
				for _, next := range uses[name] {
					reach(next)
				}
			}
		}
		reach(test)
		own := reached["cluster.NewInstallation"] || reached["cluster.StartCappedProvider"] || reached["cluster.StartQueue"]
		shipped := reached["cluster.Gateway"] || reached["cluster.Provider"] || reached["cluster.At"] || reached["cluster.Standalone"]
		if strings.HasPrefix(test, "Test") && own && !shipped {
			tests = append(tests, test)
		}
	}
	return tests
}

func namesUsedByEachFunction(files string) map[string][]string {
	uses := map[string][]string{}
	for _, path := range must.Value(filepath.Glob(files)) {
		for _, declaration := range must.Value(parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)).Decls {
			function, ok := declaration.(*ast.FuncDecl)
			if !ok {
				continue
			}
			name := function.Name.Name
			ast.Inspect(function.Body, func(node ast.Node) bool {
				switch node := node.(type) {
				case *ast.Ident:
					uses[name] = append(uses[name], node.Name)
				case *ast.SelectorExpr:
					if owner, ok := node.X.(*ast.Ident); ok {
						uses[name] = append(uses[name], owner.Name+"."+node.Sel.Name)
					}
				}
				return true
			})
		}
	}
	return uses
}

func TestEveryTestOfTheShippedInstallationRunsBothWays(t *testing.T) {
	t.Parallel()
	once := testsOfOwnProviders()
	for test, want := range map[string]bool{
		"TestRestartedProviderTakesEverythingUp":     true,
		"TestUpgradeFromTheFirstRelease":             true,
		"TestInstallationsLeaveEachOtherAlone":       false, // it uses both
		"TestHealthAndInfo":                          false,
		"TestShippedJobFollowsARenewedRegistryLogin": false, // it names neither
	} {
		if slices.Contains(once, test) != want {
			t.Errorf("%s runs only beside the gateway: %v, want %v", test, !want, want)
		}
	}
}
