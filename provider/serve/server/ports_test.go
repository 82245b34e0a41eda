package server

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/internal/testcert"
)

func connectFrom(t *testing.T, from string, port int) (client, error) {
	dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.ParseIP(from)}}
	conn, err := dialer.Dial("tcp", fmt.Sprint("127.0.0.1:", port))
	if err != nil {
		return client{}, err
	}
	t.Cleanup(func() { _ = conn.Close() })
	return client{conn, t, bufio.NewReader(conn)}, conn.SetDeadline(time.Now().Add(patience))
}

func mustConnectFrom(t *testing.T, from string, port int) client {
	c, err := connectFrom(t, from, port)
	must.OK(t, err)
	return c
}

func TestPortsShareOneBudgetAndOneShutdown(t *testing.T) {
	t.Parallel()
	started, finish := make(chan struct{}), make(chan struct{})
	s := start(t, Config{Others: []Port{{}, {Handler: func(ctx *fasthttp.RequestCtx) {
		close(started)
		<-finish
		ctx.SetBodyString("own")
	}}}}, say("call"), say("management"))
	second := mustConnectFrom(t, "127.0.0.1", s.Ports()[1])
	second.get("/function/a").want(200, "call")
	second.get("/system/info").want(200, "management")
	third := mustConnectFrom(t, "127.0.0.1", s.Ports()[2]).get("/system/info")
	<-started
	await(t, "both to be charged", func() bool { return s.Budget().Used() == 2*connCost })
	must.OK(t, second.Close())

	done := shutDown(s)
	time.Sleep(5 * drainStep)
	if len(done) > 0 {
		t.Fatal("shutdown did not wait for the third port")
	}
	close(finish)
	third.want(200, "own")
	third.awaitClose()
	must.OK(t, <-done)

	_, err := New(Config{Port: 80, Others: []Port{{Setting: "public_port", Number: 80}}}, nil, nil)
	if err == nil || !strings.Contains(err.Error(), "port and public_port are both 80") {
		t.Errorf("got %v", err)
	}
}

func TestOneAddressLeavesConnectionsForOthers(t *testing.T) {
	t.Parallel()
	const greedy, other, proxy = "127.0.0.2", "127.0.0.3", "127.0.0.4"
	finish := make(chan struct{})
	s := start(t, Config{Memory: 32 << 20, Others: []Port{{
		Limited: func(from netip.Addr) bool { return from.String() != proxy },
		Handler: func(ctx *fasthttp.RequestCtx) {
			ctx.Hijack(func(net.Conn) { <-finish })
		},
	}}}, nil, nil)
	defer close(finish)
	served := func(from string, tries int) (count int) {
		for range tries {
			if c, err := connectFrom(t, from, s.Ports()[1]); err == nil {
				if reply, err := http.ReadResponse(c.get("/").in, nil); err == nil {
					count++
					_ = reply.Body.Close()
				}
			}
		}
		return count
	}
	// The budget is 8 MiB, which has room for 42. An old connection would make way for a new one.
	began := time.Now()
	if got := served(greedy, 30); got != 21 && time.Since(began) < evictionAge {
		t.Errorf("one address got %d connections", got)
	}
	if got := served(other, leastShare); got != leastShare {
		t.Errorf("another got %d", got)
	}
	if got := served(proxy, 30); got != 30 {
		t.Errorf("a trusted proxy got %d", got)
	}
	await(t, "an old connection to make way", func() bool { time.Sleep(50 * time.Millisecond); return served(greedy, 1) == 1 })
	s.conns.mu.Lock()
	defer s.conns.mu.Unlock()
	if held := len(s.conns.callers.byAddress[callerOf(netip.MustParseAddr(greedy))]); held > 21 {
		t.Errorf("one address holds %d connections", held)
	}
}

func TestAnIPv6NetworkIsOneCaller(t *testing.T) {
	t.Parallel()
	of := func(address string) netip.Prefix { return callerOf(netip.MustParseAddr(address)) }
	if of("2001:db8::1") != of("2001:db8::ffff:2") || of("2001:db8::1") == of("2001:db8:0:1::1") || of("192.0.2.1") == of("192.0.2.2") {
		t.Error("callers are not told apart by /64 and /32")
	}
}

func TestCertificateIsReadAgain(t *testing.T) {
	t.Parallel()
	certFile, keyFile := filepath.Join(t.TempDir(), "crt"), filepath.Join(t.TempDir(), "key")
	first, second := testcert.New(t, time.Hour, "127.0.0.1"), testcert.New(t, time.Hour, "127.0.0.1")
	first.Write(t, certFile, keyFile)
	s := start(t, Config{TLSCertFile: certFile, TLSKeyFile: keyFile}, nil, nil)
	serves := func(want testcert.Pair) bool {
		conn, err := tls.Dial("tcp", address(s), &tls.Config{RootCAs: testcert.Roots(first, second)})
		must.OK(t, err)
		defer conn.Close()
		return conn.ConnectionState().PeerCertificates[0].Equal(want.Leaf)
	}
	must.OK(t, os.WriteFile(certFile, second.Certificate, 0o600))
	time.Sleep(reloadInterval)
	if !serves(first) {
		t.Fatal("a certificate without its key replaced the good one")
	}
	second.Write(t, certFile, keyFile)
	time.Sleep(reloadInterval)
	if !serves(second) {
		t.Fatal("the new certificate is not served")
	}
}

func TestInnerPortKeepsTheAPIBehindTLS(t *testing.T) {
	t.Parallel()
	certFile, keyFile := filepath.Join(t.TempDir(), "crt"), filepath.Join(t.TempDir(), "key")
	testcert.New(t, time.Hour, "127.0.0.1").Write(t, certFile, keyFile)
	for want, config := range map[int]Config{200: {}, 403: {TLSCertFile: certFile, TLSKeyFile: keyFile}} {
		config.InnerPort = 8080
		s, err := New(config, say("call"), say("management"))
		must.OK(t, err)
		s.ports[1].Number = 0 // a free one
		run(t, s)
		inner := func() client { return mustConnectFrom(t, "127.0.0.1", s.Ports()[1]) }
		inner().get("/function/a").want(200, "call")
		inner().get("/async-function/a").want(200, "call")
		inner().get("/healthz").want(200, "management")
		inner().get("/system/functions").want(want, "")
		inner().get("/healthz/../system/functions").want(want, "")
		cancelling := inner()
		fmt.Fprint(cancelling, "DELETE /async-function/id HTTP/1.1\r\nHost: h\r\n\r\n")
		cancelling.want(want, "")
	}
}
