//go:build integration

package nomad

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func newInstallation() string { return "nt-" + strings.ToLower(rand.Text()[:6]) }

// connect returns a driver whose jobs and variables go when the test ends.
func connect(t *testing.T, installation string) *Driver {
	d := must.Value(New(Config{
		Installation:   installation,
		DefaultSize:    orchestrators.Resources{MemoryBytes: 64 << 20, MilliCPU: 1},
		GatewayAddress: netip.MustParseAddr("127.0.0.9"),
	}))
	must.Value(d.Connect(t.Context()))
	t.Cleanup(func() {
		ctx := context.Background()
		for _, w := range must.Value(d.ListWorkloads(ctx)) {
			must.OK(t, d.RemoveWorkload(ctx, w.ID))
		}
		for _, variable := range must.Value(d.listVariables(ctx, d.variablePrefix())) {
			must.OK(t, d.deleteVariable(ctx, variable.Path, variable.ModifyIndex))
		}
	})
	return d
}

func functionSpec(t *testing.T, id orchestrators.WorkloadID) orchestrators.WorkloadSpec {
	return orchestrators.WorkloadSpec{
		ID:         id,
		Image:      must.Value(testimage.Open().Push(t.Context(), "nomad-driver:plain", testimage.Plain)).Digest,
		Env:        []orchestrators.Pair{{Key: "exit_on_sigterm", Value: "true"}},
		Port:       8080,
		Health:     orchestrators.Probe{Path: "/_/health", Period: time.Second, Timeout: time.Second, FailureThreshold: 2},
		StartGrace: 5 * time.Second,
		StopGrace:  5 * time.Second,
	}
}

func await(t *testing.T, d *Driver, id orchestrators.WorkloadID, done func(orchestrators.Workload) bool) orchestrators.Workload {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(50 * time.Millisecond) {
		workloads := must.Value(d.ListWorkloads(t.Context(), id.Owner()))
		if len(workloads) == 1 && done(workloads[0]) {
			return workloads[0]
		}
		if time.Now().After(deadline) {
			t.Fatalf("gave up on %s: %+v", id, workloads)
		}
	}
}

func running(count int) func(orchestrators.Workload) bool {
	return func(w orchestrators.Workload) bool {
		for _, replica := range w.Replicas {
			if replica.State != orchestrators.Running {
				return false
			}
		}
		return len(w.Replicas) == count
	}
}

func fetch(url string) string {
	response, err := (&http.Client{Timeout: 30 * time.Second}).Get(url)
	must.Value(0, err)
	defer response.Body.Close()
	return string(must.Value(io.ReadAll(response.Body)))
}

func call(replica orchestrators.Replica, path string) string {
	return fetch("http://" + replica.Addr.String() + path)
}
