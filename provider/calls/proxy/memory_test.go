package proxy

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

// scarce gives a budget of 8 MiB.
var scarce = server.Config{Memory: 32 << 20}

// overload sends more calls than fit, and returns those that may have been taken.
func (r *rig) overload() (sent []wire) {
	r.t.Helper()
	for i := range uint64(250) {
		w := r.send("GET /function/fn HTTP/1.1\r\nHost: h\r\nConnection: close\r\n\r\n")
		eventually(r.t, "the call to arrive", func() bool { return r.Load().Calls > i })
		if sent = append(sent, w); r.ended(http.StatusServiceUnavailable) > 0 {
			return sent
		}
	}
	r.t.Fatal("no call was refused")
	return nil
}

func (r *rig) ended(status int) uint64 {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.tally.statuses[status]
}

func (r *rig) wantOthersServed() {
	r.t.Helper()
	other := r.proxy.Open(spec.ID{Name: "other", Namespace: spec.DefaultNamespace}, Events{})
	other.Set(Route{Endpoints: []Endpoint{replicaOf(r.t, "b", echo)}})
	body := strings.Repeat("0123456789", 100_000)
	answerOf(r.client.Post("http://"+r.addr+"/function/other", "", inChunks(body))).want(r.t, 200, body)
	equal(r.t, answerOf(r.client.Get("http://"+r.addr+"/system/info")).StatusCode, 404)
}

func TestLargeHeadersOverTLS(t *testing.T) {
	t.Parallel()
	r, trust := secureRig(t)
	r.route(replicaOf(t, "a", func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, len(r.Header.Get("X"))) }))
	conn, err := tls.Dial("tcp", r.addr, trust)
	must.OK(t, err)
	defer conn.Close()
	w := wire{conn, bufio.NewReader(conn)}
	for _, size := range []int{60_000, 5000, 1, 20_000, 2} {
		fmt.Fprintf(w, "GET /function/fn HTTP/1.1\r\nHost: h\r\nX: %s\r\n\r\n", strings.Repeat("x", size))
		w.answer().want(t, 200, fmt.Sprint(size))
		if size == 20_000 {
			// The server takes the large buffer away meanwhile.
			time.Sleep(200 * time.Millisecond)
		}
	}
}

func TestCallsPastTheBudgetAreRefused(t *testing.T) {
	t.Parallel()
	for _, state := range []string{"held", "in flight"} {
		t.Run(state, func(t *testing.T) {
			t.Parallel()
			finish := make(chan struct{})
			only := replicaOf(t, "a", func(http.ResponseWriter, *http.Request) { <-finish })
			r := newRigOn(t, scarce, Config{}, Events{})
			if state == "in flight" {
				r.route(only)
			}
			sent := r.overload()
			r.wantOthersServed()

			// More are held than fit in flight, yet none that was taken fails.
			r.route(only)
			close(finish)
			surelyTaken := map[string]int{"held": 130, "in flight": 38}[state]
			for i, w := range sent {
				if a := w.answer(); i < surelyTaken || a.StatusCode == http.StatusOK {
					a.want(t, 200, "")
				} else {
					a.want(t, 503, fn.String()+": "+errOverloaded.Error()+"\n")
				}
				_ = w.Close()
			}
			if len(sent) < surelyTaken {
				t.Errorf("only %d calls fit", len(sent))
			}
			r.get("").want(t, 200, "")
		})
	}
}
