package server

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

const patience = 10 * time.Second

func say(text string) fasthttp.RequestHandler {
	return func(ctx *fasthttp.RequestCtx) { ctx.SetBodyString(text) }
}

func start(t *testing.T, config Config, calls, management fasthttp.RequestHandler) *Server {
	s, err := New(config, calls, management)
	must.OK(t, err)
	return run(t, s)
}

func run(t *testing.T, s *Server) *Server {
	must.OK(t, s.Listen())
	served := make(chan error, 1)
	go func() { served <- s.Serve() }()
	t.Cleanup(func() {
		now, cancel := context.WithCancel(context.Background())
		cancel()
		_ = s.Shutdown(now)
		must.OK(t, <-served)
	})
	return s
}

func address(s *Server) string { return fmt.Sprint("127.0.0.1:", s.Port()) }

type client struct {
	net.Conn
	t  *testing.T
	in *bufio.Reader
}

func connect(t *testing.T, s *Server) client {
	conn, err := net.Dial("tcp", address(s))
	must.OK(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	must.OK(t, conn.SetDeadline(time.Now().Add(patience)))
	return client{conn, t, bufio.NewReader(conn)}
}

func (c client) get(target string, headers ...string) client {
	fmt.Fprintf(c, "GET %s HTTP/1.1\r\nHost: h\r\n%s\r\n", target, strings.Join(append(headers, ""), "\r\n"))
	return c
}

// want reads a reply, and returns whether it says that the connection closes.
func (c client) want(status int, text string) (closes bool) {
	c.t.Helper()
	reply, err := http.ReadResponse(c.in, nil)
	must.OK(c.t, err)
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	must.OK(c.t, err)
	if reply.StatusCode != status || !strings.Contains(string(body), text) {
		c.t.Fatalf("got %d %q, want %d %q", reply.StatusCode, body, status, text)
	}
	return reply.Close
}

// awaitClose reads to the end, which must not be a reset.
func (c client) awaitClose() {
	c.t.Helper()
	_, err := io.Copy(io.Discard, c.in)
	must.OK(c.t, err)
	must.OK(c.t, c.Close())
}

func shutDown(s *Server) <-chan error {
	done := make(chan error, 1)
	go func() {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		done <- s.Shutdown(ctx)
	}()
	for !s.draining.Load() {
		time.Sleep(time.Millisecond)
	}
	return done
}

func TestPathsAreRoutedAsSent(t *testing.T) {
	t.Parallel()
	c := connect(t, start(t, Config{}, say("call"), say("management")))
	for target, want := range map[string]string{
		"/function/a/../../system/info": "call",
		"http://h/function/a":           "call",
		"/system/../function/a":         "management",
		"//function/a":                  "management",
		"/%66unction/a":                 "management",
		"/function":                     "management",
	} {
		c.get(target).want(200, want)
	}
}

func TestBadRequestsAreRefusedClearly(t *testing.T) {
	t.Parallel()
	s := start(t, Config{}, say("call"), func(*fasthttp.RequestCtx) { panic("bug") })
	connect(t, s).get("/").want(500, "internal error")
	connect(t, s).get("/function/a", "X: "+strings.Repeat("x", maxHeaderSize-100)).want(200, "call")
	connect(t, s).get("/function/a", "X: "+strings.Repeat("x", 4*maxHeaderSize)).want(431, "64 KiB")
	connect(t, s).get("/function/a", "no colon").want(400, "not valid")
}

func TestSlowClientIsTurnedAway(t *testing.T) {
	t.Parallel()
	s := start(t, Config{ReadTimeout: 200 * time.Millisecond}, say("call"), nil)
	unused := connect(t, s)
	for _, begun := range []string{"GET /function/a HTTP/1.1\r\nHo", "POST /function/a HTTP/1.1\r\nHost: h\r\nContent-Length: 2\r\n\r\n."} {
		c := connect(t, s)
		fmt.Fprint(c, begun)
		c.want(408, "in time")
	}
	unused.get("/function/a").want(200, "call")
}

func TestWrongSettingsSayWhatToDo(t *testing.T) {
	t.Parallel()
	for want, config := range map[string]Config{"or neither": {TLSCertFile: "a"}, "PEM": {TLSCertFile: "a", TLSKeyFile: "b"}} {
		if _, err := New(config, nil, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	second, err := New(Config{Port: start(t, Config{}, nil, nil).Port()}, nil, nil)
	must.OK(t, err)
	if second.Listen() == nil {
		t.Error("two servers share a port without ReusePort")
	}
}

func TestShutdownFinishesCallsAndEndsTheRest(t *testing.T) {
	t.Parallel()
	started, finish := make(chan struct{}, 2), make(chan struct{})
	logs, _ := io.Pipe()
	defer logs.Close()
	s := start(t, Config{}, func(ctx *fasthttp.RequestCtx) {
		switch string(ctx.Path()) {
		case "/function/slow":
			started <- struct{}{}
			<-finish
		case "/function/socket":
			ctx.Hijack(func(conn net.Conn) {
				started <- struct{}{}
				_, _ = io.Copy(conn, conn)
			})
		}
	}, func(ctx *fasthttp.RequestCtx) {
		ctx.Response.ImmediateHeaderFlush = true
		ctx.SetBodyStream(logs, -1)
	})
	late, idle := connect(t, s).get("/function/a"), connect(t, s).get("/function/a")
	slow, socket, follower := connect(t, s).get("/function/slow"), connect(t, s).get("/function/socket"), connect(t, s).get("/logs")
	if late.want(200, "") || idle.want(200, "") || socket.want(200, "") {
		t.Fatal("a connection was not kept alive")
	}
	_, err := follower.in.ReadByte()
	must.OK(t, err)
	<-started
	<-started

	done := shutDown(s)
	if !late.get("/function/a").want(200, "") {
		t.Fatal("a reply during shutdown did not close its connection")
	}
	late.awaitClose()
	idle.awaitClose()
	follower.awaitClose()

	close(finish)
	if !slow.want(200, "") {
		t.Fatal("a reply during shutdown did not close its connection")
	}
	slow.awaitClose()
	time.Sleep(3 * drainStep)
	fmt.Fprintln(socket, "still here")
	if line, err := socket.in.ReadString('\n'); line != "still here\n" || len(done) > 0 {
		t.Fatalf("shutdown did not wait for the socket: %q, %v", line, err)
	}
	must.OK(t, socket.Close())
	must.OK(t, <-done)
}

func TestShutdownCutsWhatOutlastsIt(t *testing.T) {
	t.Parallel()
	started := make(chan struct{})
	s := start(t, Config{}, func(*fasthttp.RequestCtx) {
		close(started)
		<-t.Context().Done()
	}, nil)
	c := connect(t, s).get("/function/a")
	<-started
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	if err := s.Shutdown(ctx); !errors.Is(err, context.DeadlineExceeded) {
		t.Fatalf("got %v", err)
	}
	c.awaitClose()
}

func TestSuccessorTakesOverWithNoFailedCall(t *testing.T) {
	t.Parallel()
	var served atomic.Int32
	count := func(ctx *fasthttp.RequestCtx) {
		_, _ = io.Copy(io.Discard, ctx.RequestBodyStream())
		served.Add(1)
	}
	current := start(t, Config{ReusePort: true}, count, nil)
	port, url := current.Port(), "http://"+address(current)+"/function/a"
	load, stop := context.WithCancel(t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	for i := range 8 {
		// A chunked POST is never retried. Half of the callers connect anew each time.
		caller := &http.Client{Timeout: patience, Transport: &http.Transport{DisableKeepAlives: i%2 == 0}}
		callers.Go(func() {
			defer caller.CloseIdleConnections()
			for load.Err() == nil {
				reply, err := caller.Post(url, "", io.MultiReader(strings.NewReader("hi")))
				if err != nil {
					t.Error(err)
					return
				}
				_ = reply.Body.Close()
			}
		})
	}
	for range 3 {
		for goal := served.Load() + 100; served.Load() < goal && !t.Failed(); {
			time.Sleep(time.Millisecond)
		}
		successor := start(t, Config{Port: port, ReusePort: true}, count, nil)
		must.OK(t, <-shutDown(current))
		current = successor
	}
}
