//go:build integration

package integration

import (
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Not parallel: the compiler takes both cores.
func TestBinaryFromOutsideTheCheckoutRunsAFunction(t *testing.T) {
	head, err := exec.Command("git", "rev-parse", "HEAD").Output()
	must.OK(t, err)
	for name, script := range map[string]string{
		"archive": `DIST=$PWD/dist PLATFORMS=linux/$(go env GOARCH) "$1/scripts/dist"
			(cd dist && sha256sum --check checksums.txt)
			tar -xzf dist/*.tar.gz --strip-components 1
			ls Dockerfile LICENSE deploy/swarm/stack.yml deploy/nomad/faas-caravan.nomad.hcl`,
		"go install": `git clone --quiet "file://$1" clone
			GOBIN=$PWD CGO_ENABLED=0 GOFLAGS=-trimpath go -C clone install ./cmd/faas-caravan`,
	} {
		t.Run(name, func(t *testing.T) {
			build := exec.CommandContext(t.Context(), "sh", "-ec", script, "sh", cluster.Root)
			build.Dir = t.TempDir()
			if output, err := build.CombinedOutput(); err != nil {
				t.Fatalf("%v\n%s", err, output)
			}
			path := filepath.Join(build.Dir, "faas-caravan")
			binary, err := os.ReadFile(path)
			must.OK(t, err)

			provider := cluster.NewProvider(t, cluster.NewInstallation(t))
			provider.WriteFile(t, "/faas-caravan", string(binary))
			provider.Start(t)
			provider.Deploy(t, harness.Abrupt).Call(t, "/").Want(t, http.StatusOK)

			built, printed := harness.Decode[types.ProviderInfo](t, provider.Get(t, "/system/info")).Version, harness.Run(t, exec.Command(path, "version")).Stdout
			if built.SHA != strings.TrimSpace(string(head)) || built.Release == "dev" || !strings.Contains(printed, built.Release+" (commit "+built.SHA) {
				t.Errorf("info has %+v, and version prints %q", built, printed)
			}
		})
	}
}
