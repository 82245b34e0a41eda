package simulation

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// patience is longer than any answer may take.
const patience = holdTimeout + writeTimeout + 15*time.Second

// newest is the header that asks for the revision on trial.
const newest = "X-Caravan-Revision: newest\r\n"

type request struct {
	method, path string
	// headers are whole lines, and body is sent as JSON.
	headers string
	body    any
}

// reply has no status if none came, and an error if it did not come whole.
type reply struct {
	status int
	body   string
	err    error
}

func (r reply) String() string {
	if r.err != nil {
		return fmt.Sprintf("%d, then %v", r.status, r.err)
	}
	return fmt.Sprintf("%d %s", r.status, strings.TrimSpace(r.body))
}

func (w *world) send(p *process, port uint16, r request) reply {
	conn, err := w.client.dialHost(netip.AddrPortFrom(p.host.addr, port))
	if err != nil {
		return reply{err: err}
	}
	return exchange(conn, r)
}

func exchange(conn *memory.Conn, r request) reply {
	defer conn.Close()
	var body []byte
	if r.body != nil {
		body, _ = json.Marshal(r.body)
	}
	_ = conn.SetDeadline(time.Now().Add(patience))
	fmt.Fprintf(conn, "%s %s HTTP/1.1\r\nHost: provider\r\n%sContent-Length: %d\r\n\r\n%s", r.method, r.path, r.headers, len(body), body)
	response, err := http.ReadResponse(bufio.NewReaderSize(conn, 512), nil)
	if err != nil {
		return reply{err: err}
	}
	defer response.Body.Close()
	body, err = io.ReadAll(response.Body)
	return reply{status: response.StatusCode, body: string(body), err: err}
}

// status returns nil unless the provider answers with one.
func (w *world) status(p *process, name string) *api.FunctionStatus {
	r := w.send(p, mainPort, request{method: http.MethodGet, path: "/system/function/" + name})
	status := new(api.FunctionStatus)
	if r.status != http.StatusOK || json.Unmarshal([]byte(r.body), status) != nil {
		return nil
	}
	return status
}

// call is one request to a function. The world's lock guards it.
type call struct {
	id     string
	number int
	// pinned asks for the newest revision, and revision is the one that ran it.
	pinned   bool
	revision int
	function *function
	provider *process
	// ended is zero while the call is open.
	began, ended time.Time
	// runs is what the replicas saw of it.
	runs []memory.Call
}

// call goes through the nth provider, if any is serving, and returns when it has been judged.
func (w *world) call(n int, name string, duration time.Duration, headers ...string) reply {
	w.mu.Lock()
	if len(w.serving) == 0 {
		w.mu.Unlock()
		return reply{}
	}
	c := &call{id: "call-" + strconv.Itoa(len(w.calls)+1), function: w.function(name), provider: w.serving[n%len(w.serving)], began: time.Now()}
	c.number, c.pinned = len(w.calls)+1, slices.Contains(headers, newest)
	w.calls[c.id] = c
	// Under the lock, so that the provider is not told to stop before the connection is made.
	conn, err := w.client.dialHost(netip.AddrPortFrom(c.provider.host.addr, mainPort))
	w.mu.Unlock()

	r := reply{err: err}
	if err == nil {
		own := fmt.Sprintf("%s: %s\r\n%s: %s\r\n", memory.CallHeader, c.id, memory.DurationHeader, duration)
		r = exchange(conn, request{method: http.MethodPost, path: "/function/" + name, headers: own + strings.Join(headers, "")})
	}
	w.locked(func() {
		c.ended = time.Now()
		w.checkReply(c, r)
		w.checkDamage(c)
	})
	return r
}

func (w *world) callRan(run memory.Call) {
	w.mu.Lock()
	defer w.mu.Unlock()
	c := w.calls[run.ID]
	c.runs = append(c.runs, run)
	w.checkRun(c, run)
	w.checkAdmitted(c, run)
}

func (c *call) String() string {
	return fmt.Sprintf("%s to %s, sent through %s %s ago,", c.id, c.function.name, c.provider.name, time.Since(c.began).Round(time.Millisecond))
}
