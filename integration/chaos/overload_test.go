//go:build chaos

package chaos

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

func TestOverload(t *testing.T) {
	provider := cluster.StartCappedProvider(t, 512)
	var stuck []*harness.Function
	for range 5 {
		stuck = append(stuck, provider.Deploy(t, harness.Replicas(1), harness.Env("listen_delay", "1h"), harness.Abrupt))
	}
	busy := provider.DeployReady(t, harness.Replicas(1), harness.Abrupt, harness.Limits("1Gi", ""))
	healthy := provider.DeployReady(t, harness.Replicas(1), harness.Abrupt)

	var spread []string
	for _, fn := range stuck {
		spread = append(spread, fn.RawGet("/"))
	}
	large := stuck[0].RawGet("/", "X-Large: "+strings.Repeat("x", 60<<10))
	upload := strings.Replace(stuck[0].RawGet("/", "Transfer-Encoding: chunked"), "GET", "POST", 1) +
		fmt.Sprintf("%x\r\n%s", 1<<20, strings.Repeat("x", 256<<10))
	webSocket := busy.RawGet("/websocket", "Connection: Upgrade", "Upgrade: websocket", "Sec-WebSocket-Version: 13", "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==")

	for _, flood := range []struct {
		name        string
		connections int
		requests    []string
	}{
		{"held", 100_000, spread[:1]},
		{"held for five functions", 20_000, spread},
		{"held with large headers", 30_000, []string{large}},
		{"held with many headers", 10_000, []string{stuck[0].RawGet("/", strings.Repeat("A: b\r\n", 600)+"A: b")}},
		{"held with uploads", 10_000, []string{upload}},
		{"half-sent headers", 15_000, []string{large[:100], large[:50<<10]}},
		{"in flight", 15_000, []string{busy.RawGet("/sleep?for=5m")}},
		{"slow readers", 10_000, []string{busy.RawGet("/bytes?n=100000000")}},
		{"WebSockets", 15_000, []string{webSocket}},
	} {
		t.Run(flood.name, func(t *testing.T) {
			start := time.Now()
			result := provider.Flood(t, healthy, flood.connections, flood.requests...)
			if t.Logf("%d in %s: %+v", flood.connections, since(start), result); result.Open < 100 || result.Refused == 0 {
				t.Error("want some calls taken, and the others refused")
			}
			harness.Eventually(t, harness.Patience, "the calls to end", func() error {
				if open := provider.MustMetric(t, "faas_caravan_calls_held") + provider.MustMetric(t, "faas_caravan_calls_in_flight"); open > 0 {
					return fmt.Errorf("%v are open", open)
				}
				return nil
			})
		})
	}
}
