package nomad

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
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
