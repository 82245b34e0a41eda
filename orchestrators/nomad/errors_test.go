package nomad

import (
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// answering returns a driver whose agent, on a Unix socket, has one answer for everything.
func answering(t *testing.T, status int, body string, observe func(error)) *Driver {
	socket := filepath.Join(t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	if err != nil {
		t.Fatal(err)
	}
	handler := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, status) })
	server := &httptest.Server{Listener: listener, Config: &http.Server{Handler: handler}}
	server.Start()
	t.Cleanup(server.Close)
	t.Setenv("NOMAD_ADDR", "unix://"+socket)
	d, err := New(Config{Installation: "test", Observe: observe})
	if err != nil {
		t.Fatal(err)
	}
	return d
}

func TestOnlyNomadsWordIsNotFound(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, text string
		kind       error
		failed     bool
	}{
		{http.StatusNotFound, "variable not found", "no variable", orchestrators.ErrNotFound, false},
		{http.StatusNotFound, "404 page not found", "404", orchestrators.ErrUnavailable, false},
		{http.StatusForbidden, "ACL token not found", "refused the token", orchestrators.ErrUnavailable, false},
		{http.StatusTooManyRequests, "", "429", orchestrators.ErrUnavailable, true},
		{http.StatusInternalServerError, "No cluster leader", "No cluster leader", orchestrators.ErrUnavailable, true},
	} {
		var observed []error
		d := answering(t, c.status, c.body, func(err error) { observed = append(observed, err) })
		if _, err := d.GetRecord(t.Context(), "key"); !errors.Is(err, c.kind) || !strings.Contains(err.Error(), c.text) {
			t.Errorf("%d %s: got %v", c.status, c.body, err)
		}
		if len(observed) != 1 || (observed[0] != nil) != c.failed {
			t.Errorf("%d %s: observed %v", c.status, c.body, observed)
		}
	}
}

func TestNoLeaderIsUnavailable(t *testing.T) {
	if _, err := answering(t, http.StatusOK, `""`, nil).Connect(t.Context()); !errors.Is(err, orchestrators.ErrUnavailable) || !strings.Contains(err.Error(), "no leader") {
		t.Fatalf("got %v", err)
	}
}

func TestWrongSettingsAreNamed(t *testing.T) {
	for name, value := range map[string]string{"NOMAD_ADDR": "127.0.0.1:4646", "NOMAD_NAMESPACE": "*", "NOMAD_CACERT": filepath.Join(t.TempDir(), "absent")} {
		t.Run(name, func(t *testing.T) {
			t.Setenv(name, value)
			if _, err := New(Config{}); !errors.Is(err, orchestrators.ErrInvalid) || !strings.Contains(err.Error(), name) {
				t.Fatalf("got %v", err)
			}
		})
	}
}
