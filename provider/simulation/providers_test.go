package simulation

import (
	"context"
	"fmt"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider"
	"github.com/faas-caravan/faas-caravan/provider/serve/metrics"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

const (
	mainPort, metricsPort = 8080, 8081
	maxProviders          = 3
	holdTimeout           = 30 * time.Second
	writeTimeout          = 30 * time.Second
)

// wellConnected has some lag, so that writes can cross.
var wellConnected = memory.Faults{Lag: 2 * time.Millisecond}

// process is one provider. The world's lock guards what changes.
type process struct {
	name   string
	host   *host
	driver *memory.Driver
	signal context.CancelFunc
	// cutOff is when the orchestrator was out of its reach, wholly or in part.
	cutOff            spans
	crashed, stopping bool
}

func hostAddr(n int) netip.Addr { return netip.AddrFrom4([4]byte{192, 0, 2, byte(n)}) }

// startProvider returns once it is ready. An address that is not valid asks for a new one.
func (w *world) startProvider(addr netip.Addr) {
	p := &process{driver: w.cluster.Driver(installation)}
	p.driver.SetFaults(wellConnected)
	ctx, cancel := context.WithCancel(context.Background())
	var seed uint64
	p.signal = cancel
	w.locked(func() {
		w.providers, w.providersChangedAt = append(w.providers, p), time.Now()
		seed = w.seed<<8 + uint64(len(w.providers))
		if !addr.IsValid() {
			addr = hostAddr(len(w.providers))
		}
		p.name, p.host = fmt.Sprint("p", len(w.providers)), &host{network: w.client.network, addr: addr}
		w.note("    %s starts at %s", p.name, addr)
	})

	logger := hclog.New(&hclog.LoggerOptions{Name: p.name, Output: traceWriter{w, p}, DisableTime: true})
	running, err := provider.New(provider.Config{
		Driver: p.driver, Images: registry{}, Network: p.host, Seed: seed, Metrics: metrics.New(), Logger: logger,
		Server: server.Config{Port: mainPort, WriteTimeout: writeTimeout, Logger: logger}, MetricsPort: metricsPort, AdvertiseAddress: addr,
		HoldTimeout: holdTimeout, HoldLimit: 1000, ShutdownTimeout: holdTimeout + writeTimeout,
	})
	if err != nil {
		panic(err)
	}
	w.processes.Go(func() {
		err := running.Run(ctx)
		p.host.kill()
		w.locked(func() {
			if !p.crashed && (err != nil || !p.stopping) {
				w.violate(providersRun, "%s ended: %v", p.name, err)
			}
		})
	})

	ready := w.await(5*time.Second, 20*time.Millisecond, func() bool {
		return w.send(p, mainPort, request{method: http.MethodGet, path: "/healthz"}).status == http.StatusOK
	})
	if !ready {
		w.fail(providersRun, "%s did not become ready", p.name)
	}
	w.checkPeerKey(p)
	w.locked(func() { w.serving = append(w.serving, p) })
}

// provider returns one of those that serve, whatever n is.
func (w *world) provider(n int) (p *process) {
	w.locked(func() { p = w.serving[n%len(w.serving)] })
	return p
}

func (w *world) servingProviders() (serving []*process) {
	w.locked(func() { serving = slices.Clone(w.serving) })
	return serving
}

// stopProvider is SIGTERM.
func (w *world) stopProvider(p *process) {
	w.locked(func() {
		p.stopping, w.providersChangedAt = true, time.Now()
		w.serving = slices.DeleteFunc(w.serving, func(other *process) bool { return other == p })
		w.note("    %s is told to stop", p.name)
	})
	p.signal()
}

// crashProvider is SIGKILL. Its goroutines take a while to end, but can reach nothing.
func (w *world) crashProvider(p *process) {
	w.locked(func() {
		p.crashed, w.providersChangedAt = true, time.Now()
		w.serving = slices.DeleteFunc(w.serving, func(other *process) bool { return other == p })
		w.note("    %s crashes", p.name)
	})
	p.driver.SetFaults(memory.Faults{Cut: true})
	p.host.kill()
	p.signal()
}

func (w *world) setFaults(p *process, faults memory.Faults) {
	w.locked(func() { p.cutOff.set(faults.Cut || faults.Loss > 0) })
	p.driver.SetFaults(faults)
}

// await reports whether done came true within the limit. It gives up once an invariant is broken.
func (w *world) await(limit, interval time.Duration, done func() bool) bool {
	for end := time.Now().Add(limit); !done(); time.Sleep(interval) {
		if time.Now().After(end) || w.failed() {
			return false
		}
	}
	return true
}

// traceWriter puts a provider's log in the trace.
type traceWriter struct {
	world   *world
	process *process
}

func (t traceWriter) Write(line []byte) (int, error) {
	t.world.locked(func() {
		if !t.process.crashed {
			t.world.note("        %s", strings.TrimSpace(string(line)))
			t.world.checkLog(string(line))
		}
	})
	return len(line), nil
}
