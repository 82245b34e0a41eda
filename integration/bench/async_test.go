//go:build bench

package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

const asyncConnections = 64

func startProviderWithQueue(b *testing.B, settings ...string) (*harness.Provider, *harness.Queue, string) {
	waitUntilQuiet(b)
	queue, installation := cluster.StartQueue(b), cluster.NewInstallation(b)
	provider := cluster.StartProvider(b, installation, append(settings, "pin_images=false", queue.Setting)...)
	harness.Eventually(b, harness.Patience, "the queue", func() error {
		if up, _ := provider.Metric(b, "faas_caravan_queue_up"); up != 1 {
			return fmt.Errorf("queue_up is %v", up)
		}
		return nil
	})
	return provider, queue, installation
}

// newTool prepares a program that tools/go.mod names. It runs in a shell, after the variables.
func newTool(b *testing.B, module, variables, arguments string) *harness.Process {
	binary := filepath.Join(b.TempDir(), "tool")
	build := exec.Command("go", "-C", cluster.Root+"/tools", "build", "-ldflags", "-s -w", "-o", binary, module)
	build.Env, build.Stderr = append(os.Environ(), "CGO_ENABLED=0"), os.Stderr
	must.OK(b, build.Run())
	content, err := os.ReadFile(binary)
	must.OK(b, err)
	process := cluster.NewProgram(b, "/bin/sh", "-c", variables+" exec /tool "+arguments+" >/dev/null 2>&1")
	copyProgram(b, process, "/bin/sh")
	process.WriteFile(b, "/tool", string(content))
	process.Launch(b)
	return process
}

// startGatewaysQueue runs the gateway with its queue in memory, as deploy/ ships them.
func startGatewaysQueue(b *testing.B, provider *harness.Provider) (url string) {
	port := cluster.FreePort()
	nats := newTool(b, "github.com/nats-io/nats-streaming-server", "", "--store memory --cluster_id faas-cluster --port "+port)
	where := []string{"faas_nats_address=" + nats.Address(b), "faas_nats_port=" + port}
	time.Sleep(2 * time.Second) // the gateway exits if NATS is not there
	gateway := cluster.StartGateway(b, provider.InnerURL(b), append(where, "scale_from_zero=false")...).Address(b)
	newTool(b, "github.com/openfaas/nats-queue-worker", strings.Join(where, " ")+" faas_gateway_address="+gateway, "")
	return "http://" + gateway + ":8080"
}

// endToEnd floods a queue, and returns the calls a second from the function's first to its last.
func endToEnd(b *testing.B, load wrk, fn *harness.Function, to side) (submitted, delivered float64) {
	before := fn.Info(b, "/stats").Handled
	flooded := make(chan struct{})
	go func() {
		defer close(flooded)
		submitted = load.run(b, asyncConnections, to).rate
	}()
	var first, last time.Time
	handled := before
	for began := time.Now(); last.IsZero() && time.Since(began) < harness.Patience || time.Since(last) < 2*time.Second; time.Sleep(25 * time.Millisecond) {
		if now := fn.Info(b, "/stats").Handled; now > handled {
			if handled, last = now, time.Now(); first.IsZero() {
				first, before = last, now
			}
		}
	}
	<-flooded
	return submitted, float64(handled-before) / last.Sub(first).Seconds()
}

func BenchmarkAsyncRate(b *testing.B) {
	provider, _, _ := startProviderWithQueue(b)
	fn, load := deployMany(b, provider.Client, 1, cluster.On(cluster.Main))[0], startWrk(b)
	request := []string{post("/async-function/"+fn.Name+"/", 256, false)}
	sides := []side{{provider.InnerURL(b), request}, {startGatewaysQueue(b, provider), request}}
	var submitted, delivered [2][]float64
	for range 3 {
		for i, to := range sides {
			in, out := endToEnd(b, load, fn, to)
			submitted[i], delivered[i] = append(submitted[i], in), append(delivered[i], out)
		}
	}
	row("Async calls a second", "faas-caravan, on disk", "the gateway's, in memory", "ratio")
	for title, rates := range map[string][2][]float64{"End to end": delivered, "Submitted meanwhile": submitted} {
		row(title, fmt.Sprintf("%.0f", median(rates[0])), fmt.Sprintf("%.0f", median(rates[1])), ratio(median(rates[0]), median(rates[1])))
	}
}

// loneStart is the time from sending one call until the function has it.
func loneStart(b *testing.B, fn *harness.Receiver) time.Duration {
	count := len(fn.Received(b))
	time.Sleep(100 * time.Millisecond)
	sent := time.Now()
	fn.Submit(b, "/callback", "", "")
	time.Sleep(50 * time.Millisecond)
	return fn.Wait(b, count+1)[count].At.Sub(sent)
}

func BenchmarkAsyncLoneCall(b *testing.B) {
	provider, _, _ := startProviderWithQueue(b)
	var first, later []time.Duration
	for _, fn := range deployMany(b, provider.Client, 7, cluster.On(cluster.Main), harness.Abrupt) {
		receiver := &harness.Receiver{Function: fn}
		first = append(first, loneStart(b, receiver))
		for range 5 {
			later = append(later, loneStart(b, receiver))
		}
	}
	row("A lone call starts after", ms(median(later)), "a function's first, which makes its consumer: "+ms(median(first)))
}

func BenchmarkAsyncBacklog(b *testing.B) {
	provider, queue, _ := startProviderWithQueue(b, "async_max_calls=1000000", "write_timeout=1h")
	functions, load := deployMany(b, provider.Client, 2, cluster.On(cluster.Main), harness.Abrupt), startWrk(b)
	fn, other := functions[0], &harness.Receiver{Function: functions[1]}
	// These take every place that the function has, until they are cancelled.
	for range 50 {
		request := fn.AsyncRequest(b, "/sleep?for=1h", "", "")
		request.Header.Set("X-Call-Id", "plug")
		provider.Send(b, request).Want(b, http.StatusAccepted)
	}
	memory := func(when string) {
		row(when, fmt.Sprintf("the provider: %.0f MB", provider.MustMetric(b, "process_resident_memory_bytes")/1e6), "the queue: "+residentOf(b, queue))
	}
	flood := side{provider.InnerURL(b), []string{post("/async-function/"+fn.Name+"/", 256, false)}}
	submitted := func() float64 { return provider.MustMetric(b, "faas_caravan_async_events_total", `event="submitted"`) }
	// The last round must not reach the limit.
	for last, round, shown := 0.0, 0.0, 0.0; last+2*round < 1e6; {
		load.run(b, 4*asyncConnections, flood)
		now := submitted()
		if last, round = now, max(round, now-last); now > 4*shown {
			shown = now
			memory(fmt.Sprintf("%.0f waiting", now))
		}
	}
	memory(fmt.Sprintf("%.0f waiting", submitted()))
	row("Another function's lone call starts after", ms(medianOf5(func() time.Duration { return loneStart(b, other) })))

	provider.Cancel(b, "plug").Want(b, http.StatusAccepted)
	const window = 25 * time.Second
	before := fn.Info(b, "/stats").Handled
	time.Sleep(window)
	memory(fmt.Sprintf("Draining at %.0f a second", float64(fn.Info(b, "/stats").Handled-before)/window.Seconds()))
}

func medianOf5(sample func() time.Duration) time.Duration {
	return median([]time.Duration{sample(), sample(), sample(), sample(), sample()})
}

func residentOf(b *testing.B, queue *harness.Queue) string {
	status := fmt.Sprintf("/proc/%d/status", queue.Inspect(b).State.Pid)
	kib, err := strconv.ParseFloat(cluster.Main.Exec(b, "awk", "/^VmRSS/ {print $2}", status), 64)
	must.OK(b, err)
	return fmt.Sprintf("%.0f MB", kib*1024/1e6)
}

func BenchmarkAsyncIdle(b *testing.B) {
	provider, _, installation := startProviderWithQueue(b)
	f := &fleet{Provider: provider, installation: installation, size: 1}
	f.subject = deployMany(b, f.Client, 1, harness.Abrupt, cluster.On(cluster.Main))[0]
	f.addSleepers(b, 1000)
	for _, title := range []string{"idle, with a queue", "idle, without"} {
		const window = 20 * time.Second
		time.Sleep(3 * time.Second)
		before := f.MustMetric(b, "process_cpu_seconds_total")
		time.Sleep(window)
		f.row(title, fmt.Sprintf("%.1f%% of a core", (f.MustMetric(b, "process_cpu_seconds_total")-before)/window.Seconds()*100),
			fmt.Sprintf("%.0f goroutines", f.MustMetric(b, "go_goroutines")))
		f.Stop(b)
		f.Provider = cluster.StartProvider(b, installation, "pin_images=false")
	}
	provider.Start(b) // which deletes the function afterwards
}
