package probe

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var watchdogAddr, childAddr = netip.MustParseAddrPort("127.0.0.1:8080"), netip.MustParseAddrPort("127.0.0.1:8082")

// How a port behaves, besides answering with a status.
const (
	refuses = 0
	silent  = -1
)

// timed is on every reply to a request that the watchdog tried to pass on.
const timed = "X-Duration-Seconds: 0.001"

func reply(status int, body string, headers ...string) string {
	headers = append(headers, fmt.Sprint("Content-Length: ", len(body)))
	return fmt.Sprintf("HTTP/1.1 %d Status\r\n%s\r\n\r\n%s", status, strings.Join(headers, "\r\n"), body)
}

// replica is probed on the fake clock.
type replica struct {
	*testing.T
	status, childStatus atomic.Int32
	childRequests       atomic.Int32
	// asks counts what the watchdog is given to pass on, and passedOn is its reply to that.
	asks     atomic.Int32
	passedOn atomic.Pointer[string]
	verdict  atomic.Pointer[Verdict]
}

func (r *replica) dial(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
	status := &r.status
	if addr == childAddr {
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
			request, err := http.ReadRequest(in)
			if err != nil {
				return
			}
			if addr == childAddr {
				r.childRequests.Add(1)
			}
			if request.URL.Path != "/_/health" && request.URL.Path != "/_/ready" {
				r.asks.Add(1)
				fmt.Fprint(far, *r.passedOn.Load())
			} else if code := status.Load(); code > 0 {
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
		r.passedOn.Store(new(reply(500, "", timed, "X-OpenFaaS-Internal: of-watchdog")))
		prober := New(Config{
			Dial: r.dial, Addr: watchdogAddr, ChildAddr: childAddr, Probes: s.Probes, StartedAt: time.Now(), StartGrace: time.Minute,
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
	probing(t, childAddr, func(r *replica) {
		r.status.Store(200)
		r.after(6*time.Second, Verdict{})
		r.childStatus.Store(200)
		r.after(100*time.Millisecond, Verdict{Ready: true})
		if n := r.childRequests.Load(); n > 0 {
			r.Errorf("the child saw %d requests", n)
		}
	})
}

func TestChildThatListensAtOnceLeavesNothingInTheLog(t *testing.T) {
	probing(t, childAddr, func(r *replica) {
		r.after(time.Second, Verdict{})
		r.status.Store(200)
		r.after(100*time.Millisecond, Verdict{})
		r.childStatus.Store(200)
		r.after(time.Minute, Verdict{Ready: true})
		if n := r.asks.Load(); n > 0 {
			r.Errorf("the watchdog was asked %d times", n)
		}
	})
}

func TestChildOnLoopbackIsFoundThroughTheWatchdog(t *testing.T) {
	for delay := time.Millisecond; delay < 25*time.Second; delay += delay/2 + 37*time.Millisecond {
		probing(t, childAddr, func(r *replica) {
			r.status.Store(200)
			r.after(delay, Verdict{})
			r.passedOn.Store(new(reply(400, "", timed)))
			r.after(250*time.Millisecond, Verdict{Ready: true})
			r.after(time.Minute, Verdict{Ready: true})
			if n, most := r.asks.Load(), int32(delay/askInterval)+2; n > most {
				r.Errorf("the watchdog was asked %d times in %s, want at most %d", n, delay, most)
			}
		})
	}
}

func TestOnlyTheChildsOwnAnswerCounts(t *testing.T) {
	for answer, ready := range map[string]bool{
		reply(500, "", timed, "X-OpenFaaS-Internal: of-watchdog"): false,
		reply(504, "", timed, "X-OpenFaaS-Internal: of-watchdog"): false,
		reply(500, "", timed): false,
		reply(504, "", timed): false,
		reply(429, "limit exceeded", "X-OpenFaaS-Internal: faas-middleware"): true,
		reply(400, "Bad Request"):                false,
		"":                                       false,
		reply(307, "", timed):                    true,
		reply(501, "", timed):                    true,
		reply(500, "a stack trace", timed):       true,
		reply(500, "", timed, "Server: Kestrel"): true,
	} {
		t.Run(answer, func(t *testing.T) {
			probing(t, childAddr, func(r *replica) {
				r.passedOn.Store(&answer)
				r.status.Store(200)
				r.after(time.Minute, Verdict{Ready: ready})
			})
		})
	}
}
