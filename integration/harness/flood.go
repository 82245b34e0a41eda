package harness

import (
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/container"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

const (
	floodDialers = 500
	// floodPause is how long a dialer waits for an answer before it opens its next connection.
	floodPause = 100 * time.Millisecond
)

// StartCappedProvider starts a provider with so many MiB and no swap, on which only memory limits what is held.
func (c *Cluster) StartCappedProvider(t T, mib int64) *Provider {
	t.Helper()
	p := c.NewProvider(t, c.NewInstallation(t), "hold_limit=1000000", "hold_timeout=10m")
	limits := container.Resources{Memory: mib << 20, MemorySwap: mib << 20}
	_, err := p.node.Engine.ContainerUpdate(t.Context(), p.containerID, container.UpdateConfig{Resources: limits})
	must.OK(t, err)
	p.Start(t)
	return p
}

// FloodResult counts a flood's connections by how they stood at its end.
type FloodResult struct {
	// Open ones are held, in flight or idle. Refused ones got 503. Closed ones got no answer.
	Open, Refused, Closed int64
	// SlowestCheck is the longest that management or the healthy function took to answer.
	SlowestCheck time.Duration
	ResidentMiB  int
}

// Flood opens so many connections, and sends one of the requests on each. It reads only a reply's
// status, and leaves the connection open unless that is 503. All the while /system/,
// /healthz and the healthy function must answer on new connections.
func (p *Provider) Flood(t T, healthy *Function, connections int, requests ...string) FloodResult {
	t.Helper()
	f := &flood{address: strings.TrimPrefix(p.URL, "http://"), end: make(chan struct{})}
	var dialers sync.WaitGroup
	var next atomic.Int64
	defer func() {
		next.Store(int64(connections))
		close(f.end)
		dialers.Wait()
		f.callers.Wait()
	}()
	for range floodDialers {
		dialers.Go(func() {
			for i := int(next.Add(1)); i <= connections; i = int(next.Add(1)) {
				f.call(requests[i%len(requests)])
			}
		})
	}

	var result FloodResult
	// The last rounds come with the provider at its fullest.
	for lastRounds := 5; lastRounds > 0; time.Sleep(floodPause) {
		if int(next.Load()) >= connections+floodDialers {
			lastRounds--
		}
		if state := p.Inspect(t).State; !state.Running {
			t.Fatalf("the provider exited with code %d after %d connections; out of memory: %t", state.ExitCode, next.Load(), state.OOMKilled)
		}
		for _, path := range []string{"/system/functions", "/healthz", healthy.Path("/")} {
			request, start := p.NewRequest(t, http.MethodGet, path, nil), time.Now()
			request.Close = true
			p.HTTP.CloseIdleConnections()
			p.Send(t, request).Want(t, http.StatusOK)
			result.SlowestCheck = max(result.SlowestCheck, time.Since(start).Round(time.Millisecond))
		}
		result.ResidentMiB = max(result.ResidentMiB, int(p.MustMetric(t, "process_resident_memory_bytes"))>>20)
	}
	if err := f.dialErr.Load(); err != nil {
		t.Fatalf("the flood could not connect: %v", *err)
	}
	result.Refused, result.Closed = f.refused.Load(), f.closed.Load()
	result.Open = int64(connections) - result.Refused - result.Closed
	return result
}

type flood struct {
	address         string
	end             chan struct{}
	callers         sync.WaitGroup
	refused, closed atomic.Int64
	dialErr         atomic.Pointer[error]
}

func (f *flood) call(request string) {
	conn, err := net.DialTimeout("tcp", f.address, Patience)
	if err != nil {
		f.dialErr.Store(&err)
		return
	}
	// A reset frees the port at once.
	_ = conn.(*net.TCPConn).SetLinger(0)
	over := make(chan struct{})
	f.callers.Go(func() {
		select {
		case <-over:
		case <-f.end:
		}
		_ = conn.Close()
	})
	f.callers.Go(func() { _, _ = io.Copy(conn, strings.NewReader(request)) })
	f.callers.Go(func() {
		var status [len("HTTP/1.1 503")]byte
		switch _, err := io.ReadFull(conn, status[:]); {
		case err != nil:
			f.closed.Add(1)
		case string(status[:]) == "HTTP/1.1 503":
			f.refused.Add(1)
		default:
			return
		}
		close(over)
	})
	select {
	case <-over:
	case <-time.After(floodPause):
	}
}

// RawGet is a GET of the route as it goes on the wire, with headers written "Name: value".
func (f *Function) RawGet(route string, headers ...string) string {
	return "GET " + f.Path(route) + " HTTP/1.1\r\nHost: flood\r\n" + strings.Join(append(headers, "\r\n"), "\r\n")
}
