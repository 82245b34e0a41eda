package nomad

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestEmptyStatsAreNoFigures(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch strings.Split(r.URL.Path, "/")[4] {
		case "measured":
			_, _ = io.WriteString(w, `{"ResourceUsage":{"CpuStats":{"Measured":["Percent"],"Percent":12.5},"MemoryStats":{"Usage":1000,"Cache":300,"MappedFile":100}}}`)
		case "empty":
			_, _ = io.WriteString(w, `{"ResourceUsage":{"CpuStats":{"Measured":null,"Percent":0.0},"MemoryStats":{"Measured":null,"Usage":0}},"Tasks":{},"Timestamp":0}`)
		default:
			http.Error(w, `Unknown allocation "gone"`, http.StatusNotFound)
		}
	}))
	defer server.Close()
	t.Setenv("NOMAD_ADDR", server.URL)
	d, old := must.Value(New(Config{Installation: "a"})), time.Now().Add(-time.Minute)

	got, err := d.Usage(t.Context(), []orchestrators.Replica{{ID: "gone", StartedAt: old}, {ID: "empty", StartedAt: old}, {ID: "measured", StartedAt: old}})
	if err != nil || len(got) != 1 || got["measured"] != (orchestrators.Usage{MilliCPU: 125, MemoryBytes: 800}) {
		t.Errorf("got %+v, %v", got, err)
	}
	for startedAt, want := range map[time.Time]error{{}: nil, time.Now(): nil, old: errNoFigures} {
		if got, err := d.Usage(t.Context(), []orchestrators.Replica{{ID: "empty", StartedAt: startedAt}}); len(got) > 0 || !errors.Is(err, want) {
			t.Errorf("started at %s: got %+v, %v", startedAt, got, err)
		}
	}
}
