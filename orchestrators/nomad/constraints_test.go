package nomad

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestOnlyNomad201RefusesAJobAcrossPools(t *testing.T) {
	for _, c := range []struct {
		build, pool string
		want        error
	}{
		{"2.0.1", "all", orchestrators.ErrInvalid}, {"2.0.1+ent", "all", orchestrators.ErrInvalid},
		{"2.0.1", "gpu", nil}, {"2.0.2", "all", nil}, {"2.0.10", "all", nil},
	} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			fmt.Fprintf(w, `{"Members":[{"Status":"alive","Tags":{"build":%q}}]}`, c.build)
		}))
		t.Cleanup(server.Close)
		t.Setenv("NOMAD_ADDR", server.URL)
		if err := must.Value(New(Config{})).checkAllPools(t.Context(), &api.Job{NodePool: &c.pool}); !errors.Is(err, c.want) {
			t.Errorf("%+v: got %v", c, err)
		}
	}
}

func TestPlatformsChooseNodes(t *testing.T) {
	type platforms = []orchestrators.Platform
	on := func(system, arch string) orchestrators.Platform {
		return orchestrators.Platform{OS: system, Arch: arch}
	}
	for _, c := range []struct {
		image platforms
		node  orchestrators.Platform
		runs  bool
	}{
		{nil, on("linux", "riscv64"), true},
		{platforms{on("linux", "arm")}, on("linux", "arm64"), true},
		{platforms{on("linux", "386")}, on("linux", "amd64"), true},
		{platforms{on("linux", "arm64")}, on("linux", "arm"), false},
		{platforms{on("windows", "amd64")}, on("windows", "amd64"), true},
		{platforms{on("windows", "amd64"), on("linux", "arm64")}, on("linux", "amd64"), false},
		{platforms{on("linux", ".*")}, on("linux", "amd64"), false},
	} {
		node := &api.Node{Attributes: map[string]string{"kernel.name": c.node.OS, "cpu.arch": c.node.Arch}}
		job := jobWithPlacement("j", orchestrators.WorkloadSpec{Platforms: c.image})
		if ruledOut := slices.ContainsFunc(job.Constraints, func(c *api.Constraint) bool { return !satisfies(node, c) }); ruledOut == c.runs {
			t.Errorf("%+v: got the opposite", c)
		}
	}
}
