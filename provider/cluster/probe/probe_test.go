package probe

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var watchdog, child = netip.MustParseAddrPort("127.0.0.1:8080"), netip.MustParseAddrPort("127.0.0.1:8082")

// How a port behaves, besides answering with a status.
const (
	refuses = 0
	silent  = -1
)

// replica is probed on the fake clock.
type replica struct {
	*testing.T
	status, childStatus atomic.Int32
	childRequests       atomic.Int32
	verdict             atomic.Pointer[Verdict]
}

func (r *replica) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	status := &r.status
	if addr == child {
		status = &r.childStatus
	}
	switch status.Load() {
	case refuses:
		return nil, syscall.ECONNREFUSED
	case silent:
		<-ctx.Done()
		return nil, ctx.Err()
	}
	near, far := net.Pipe()
	go func() {
		defer far.Close()
		for in := bufio.NewReader(far); status.Load() != refuses; {
			if _, err := http.ReadRequest(in); err != nil {
				return
			}
			if addr == child {
				r.childRequests.Add(1)
			}
			if code := status.Load(); code > 0 {
				fmt.Fprintf(far, "HTTP/1.1 %d Status\r\nContent-Length: 0\r\n\r\n", code)
			}
		}
	}()
	return near, nil
}

func probing(t *testing.T, childAddr netip.AddrPort, test func(*replica)) {
	synctest.Test(t, func(t *testing.T) {
		_, s, err := spec.Parse(types.FunctionDeployment{Service: "fn", Image: "image"})
		if err != nil {
			t.Fatal(err)
		}
		r := &replica{T: t}
		r.verdict.Store(&Verdict{})
		prober := New(Config{
			Dial: r.dial, Addr: watchdog, ChildAddr: childAddr, Probes: s.Probes, StartedAt: time.Now(), StartGrace: time.Minute,
			LastReply: func() time.Time { return time.Time{} }, Report: func(v Verdict) { r.verdict.Store(&v) },
		})
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { prober.Run(ctx) })
		defer running.Wait()
		defer stop()
		test(r)
	})
}

// after checks the verdict once the time has passed, whatever its reason.
func (r *replica) after(wait time.Duration, want Verdict) {
	r.Helper()
	time.Sleep(wait)
	synctest.Wait()
	got := *r.verdict.Load()
	if want.Probed, want.Reason = true, got.Reason; got != want {
		r.Errorf("after another %s the verdict is %+v, want %+v", wait, got, want)
	}
}

func TestFailingReplicaIsOutWithinThreeSeconds(t *testing.T) {
	for status, inTheEnd := range map[int32]Verdict{503: {Sick: true}, refuses: {Sick: true}, silent: {Lost: true}} {
		probing(t, netip.AddrPort{}, func(r *replica) {
			r.after(time.Second, Verdict{})
			r.status.Store(200)
			r.after(20*time.Millisecond, Verdict{Ready: true})
			r.status.Store(429)
			r.after(5*time.Second, Verdict{Ready: true})
			r.status.Store(status)
			r.after(3*time.Second, Verdict{})
			r.after(15*time.Second, inTheEnd)
			r.status.Store(200)
			r.after(2*time.Second, Verdict{Ready: true})
		})
	}
}

func TestChildMustListenButIsSentNothing(t *testing.T) {
	probing(t, child, func(r *replica) {
		r.status.Store(200)
		r.after(6*time.Second, Verdict{})
		r.childStatus.Store(200)
		r.after(100*time.Millisecond, Verdict{Ready: true})
		if n := r.childRequests.Load(); n > 0 {
			r.Errorf("the child saw %d requests", n)
		}
	})
}
