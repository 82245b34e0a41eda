package probe

import (
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
	"time"
)

// askInterval spaces the requests through the watchdog, which logs each one that finds no child.
const askInterval = 200 * time.Millisecond

// child is the server behind of-watchdog in HTTP mode.
type child struct {
	addr netip.AddrPort
	// askAt is the earliest time for the next request through the watchdog.
	askAt time.Time
	// refusals counts the requests in a row that found the watchdog at max_inflight.
	refusals int
}

// listens reports whether the child takes connections. Only the watchdog can
// reach one that listens on loopback, so it is asked while the port looks closed.
func (c *child) listens(ctx context.Context, watchdog *checker, dialTimeout, timeout time.Duration) bool {
	if portIsOpen(ctx, watchdog.dial, c.addr, dialTimeout) {
		return true
	}
	if time.Now().Before(c.askAt) {
		return false
	}
	c.askAt = time.Now().Add(askInterval)
	reply, err := watchdog.send(ctx, unroutableRequest(watchdog.addr), dialTimeout, timeout)
	if c.refusals++; err != nil || reply.status != http.StatusTooManyRequests {
		c.refusals = 0
	}
	// With no child, a request takes no time. So a watchdog that stays full has one, and another provider's calls.
	const staysFull = 3
	return err == nil && isFromChild(reply) || c.refusals >= staysFull
}

// portIsOpen sends nothing, so the server sees no request.
func portIsOpen(ctx context.Context, dial Dial, addr netip.AddrPort, timeout time.Duration) bool {
	conn, err := connect(ctx, dial, addr, timeout)
	if err != nil {
		return false
	}
	defer conn.Close()
	// Give Docker's port proxy the time to drop a connection that leads nowhere.
	const dropTime = 5 * time.Millisecond
	_ = conn.SetReadDeadline(time.Now().Add(dropTime))
	_, err = conn.Read(make([]byte, 1))
	return err == nil || errors.Is(err, os.ErrDeadlineExceeded)
}

// unroutableRequest is one that the watchdog passes on, and that the server of
// each official template turns away before the handler, even a catch-all:
//
//	the unknown method   Node, Puma, Flask
//	%00 in the path      Kestrel
//	[ in the path        the JDK's server
//	a header over 8 KiB  Vert.x
//	the final /.#        Go's ServeMux, which redirects /. once the watchdog has dropped the #
//
// OPTIONS * would not do: the watchdog answers that itself.
func unroutableRequest(watchdog netip.AddrPort) *http.Request {
	return &http.Request{
		Method: "PROBE",
		URL:    &url.URL{Host: watchdog.String(), Opaque: "/faas-caravan-probe[%00]/.#"},
		Header: http.Header{
			// The watchdog logs no answered request of an agent with this prefix.
			"User-Agent": {"kube-probe (faas-caravan)"},
			"X-Padding":  {padding},
		},
	}
}

var padding = strings.Repeat("x", 8<<10)

// isFromChild tells the child's answer from those that the watchdog makes up.
func isFromChild(reply answer) bool {
	// The watchdog times all that it tries to pass on, and so not a 429 at max_inflight.
	tried := reply.header.Get("X-Duration-Seconds") != ""
	// Its own errors are bare. Older watchdogs mark them in no other way.
	failed := (reply.status == http.StatusInternalServerError || reply.status == http.StatusGatewayTimeout) &&
		reply.empty && reply.header.Get("Server") == ""
	return tried && !failed
}
