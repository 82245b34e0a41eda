//go:build integration

package integration

import (
	"bytes"
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
)

func TestRequestsAndRepliesPassThrough(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1))
	throughBoth(t, func(t *testing.T, client *harness.Client) {
		const query = "a=1&a=2&b=x%20y+z&c=%2F%26&empty"
		body := []byte("any\x00bytes\xff\r\n")
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"} {
			request := client.NewRequest(t, method, fn.Path("/echo/sub/path?"+query), bytes.NewReader(body))
			request.Header["X-Twice"] = []string{"one", "two"}
			request.Header.Set("Authorization", "Bearer the-function's-own")
			echo := harness.Decode[reply.Echo](t, client.Send(t, request))
			if echo.Method != method || echo.RawPath != "/echo/sub/path" || echo.RawQuery != query || !bytes.Equal(echo.Body, body) ||
				!slices.Equal(echo.Header["X-Twice"], []string{"one", "two"}) || echo.Header.Get("Authorization") != "Bearer the-function's-own" {
				t.Errorf("%s arrived as %+v", method, echo)
			}
		}

		client.Do(t, http.MethodHead, fn.Path("/bytes?n=100"), "").Want(t, http.StatusOK)
		for _, status := range []int{http.StatusCreated, http.StatusFound, http.StatusTeapot, http.StatusServiceUnavailable} {
			route := fmt.Sprintf("/echo?status=%d&header=Set-Cookie:a=1&header=Set-Cookie:b=2&header=Location:/next", status)
			answer := client.Get(t, fn.Path(route)).Want(t, status)
			if !slices.Equal(answer.Header["Set-Cookie"], []string{"a=1", "b=2"}) || answer.Header.Get("Location") != "/next" {
				t.Errorf("%s came with the headers %v", answer, answer.Header)
			}
		}
	})

	// The gateway decodes and cleans paths, so only the provider can be held to these.
	direct := fn.Via(cluster.Provider(t))
	for _, path := range []string{"/echo/a%2Fb", "/echo/a%20b/%C3%A9", "/echo//double/", "/echo/../up", "/echo/%25"} {
		if echo := harness.Decode[reply.Echo](t, direct.Call(t, path)); echo.RawPath != path {
			t.Errorf("%s arrived as %s", path, echo.RawPath)
		}
	}
}

func TestCallsGoToTheReplicaWithFewestInFlight(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(2))
	served := func() map[string]int {
		calls := map[string]int{}
		for range 40 {
			calls[fn.Info(t, "/").Hostname]++
		}
		return calls
	}
	if calls := served(); len(calls) != 2 {
		t.Fatalf("two idle replicas got the calls %v, want some each", calls)
	}

	// An event stream says which replica it occupies before it ends.
	events := openEvents(t, fn)
	defer events.Body.Close()
	busy := events.Header.Get(reply.ReplicaHeader)
	if calls := served(); calls[busy] > 0 {
		t.Errorf("the calls went to %v while %s was busy", calls, busy)
	}
}

func TestCallerThatLeavesCancelsTheCall(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1))
	waitForStats := func(t *testing.T, inFlight, cancelled int) {
		t.Helper()
		harness.Eventually(t, harness.Patience, fmt.Sprintf("%d in flight and %d cancelled", inFlight, cancelled), func() error {
			if stats := fn.Info(t, "/stats"); stats.InFlight != inFlight || stats.Cancelled != cancelled {
				return fmt.Errorf("the function says %+v", stats)
			}
			return nil
		})
	}
	throughBoth(t, func(t *testing.T, client *harness.Client) {
		cancelled := fn.Info(t, "/stats").Cancelled
		ctx, leave := context.WithCancel(t.Context())
		defer leave()
		request := client.NewRequest(t, http.MethodGet, fn.Path("/sleep?for=4m"), nil).WithContext(ctx)
		go func() { _, _ = client.Try(request) }() // ends with the cancellation

		waitForStats(t, 1, cancelled)
		leave()
		waitForStats(t, 0, cancelled+1)
	})
}

func TestSlowCallGets504NamingTheLimit(t *testing.T) {
	t.Parallel()
	provider := cluster.StartProvider(t, cluster.NewInstallation(t), "write_timeout=2s")
	fn := provider.DeployReady(t)
	fn.Call(t, "/sleep?for=1m").Want(t, http.StatusGatewayTimeout, fn.Name, "2s")
	fn.Call(t, "/").Want(t, http.StatusOK)
}
