package swarm

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestSwapIsLimitedOnCreationAndKeptOnUpdates(t *testing.T) {
	for name, c := range map[string]struct {
		api, pinned, stored string
		limit               int64
		want                []string
	}{
		"Docker 29":            {"1.55", "", `{"SwapBytes":0}`, 64 << 20, []string{"1.52 no swap", "1.52 no swap", "1.52 no swap"}},
		"no memory limit":      {"1.55", "", `{}`, 0, []string{"1.51", "1.51", "1.51"}},
		"a service from 28":    {"1.52", "", `{}`, 64 << 20, []string{"1.52 no swap", "1.51", "1.51"}},
		"Docker 28":            {"1.51", "", `{}`, 64 << 20, []string{"1.51", "1.51", "1.51"}},
		"an older API, pinned": {"1.55", "1.44", `{"SwapBytes":0}`, 64 << 20, []string{"1.44", "1.52 no swap", "1.52 no swap"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Setenv("DOCKER_API_VERSION", c.pinned)
			var writes []string
			d := driverOf(t, func(w http.ResponseWriter, r *http.Request) {
				w.Header().Set("Api-Version", c.api)
				switch parts := versionedPath.FindStringSubmatch(r.URL.Path); {
				case parts == nil:
				case r.Method == http.MethodPost:
					if strings.Contains(string(must.Value(io.ReadAll(r.Body))), `"SwapBytes":0`) {
						parts[1] += " no swap"
					}
					writes = append(writes, parts[1])
					fmt.Fprint(w, `{}`)
				case parts[2] == "/networks":
					fmt.Fprint(w, overlayList)
				case strings.HasPrefix(parts[2], "/services/"):
					fmt.Fprintf(w, `{"ID":"id","Spec":{"Labels":{%q:"test"},"TaskTemplate":{"Resources":%s}}}`, installationLabel, c.stored)
				default:
					fmt.Fprint(w, managerInfo)
				}
			})
			must.Value(d.Connect(t.Context()))
			spec := orchestrators.WorkloadSpec{ID: "fn-aaaaaa", Limits: orchestrators.Resources{MemoryBytes: c.limit}}
			must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
			must.OK(t, d.ScaleWorkload(t.Context(), spec.ID, 1, 2))
			must.OK(t, d.SetLogin(t.Context(), spec.ID, orchestrators.RegistryLogin{}))
			if !slices.Equal(writes, c.want) {
				t.Errorf("a create, a scale and a login sent %q, want %q", writes, c.want)
			}
		})
	}
}
