package proxy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"testing"
	"time"

	"github.com/coder/websocket"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestHeaderAndEachPieceAreFlushed(t *testing.T) {
	t.Parallel()
	for _, length := range []string{"", "6"} {
		pieces := make(chan string)
		r := rigFor(t, func(w http.ResponseWriter, _ *http.Request) {
			if length != "" {
				w.Header().Set("Content-Length", length)
			}
			w.(http.Flusher).Flush()
			for piece := range pieces {
				fmt.Fprint(w, piece)
				w.(http.Flusher).Flush()
			}
		})
		reply, err := r.client.Get(r.url)
		must.OK(t, err)
		equal(t, r.LastReply("a").IsZero(), false)
		for _, piece := range []string{"1\n", "2\n", "3\n"} {
			equal(t, r.InFlight("a"), 1)
			pieces <- piece
			expect(t, reply.Body, piece)
		}
		close(pieces)
		answerOf(reply, nil).want(t, 200, "")
	}
}

func TestFunctionEchoesWhileItReads(t *testing.T) {
	t.Parallel()
	r := rigFor(t, echo)
	for _, length := range []int64{-1, 1 << 20} {
		body, feed := io.Pipe()
		request, err := http.NewRequest(http.MethodPost, r.url, body)
		must.OK(t, err)
		request.ContentLength = length
		caller := r.send("")
		go func() { _ = request.Write(unbuffered{caller}) }()
		fmt.Fprint(feed, "ping")
		reply, err := http.ReadResponse(caller.in, nil)
		must.OK(t, err)
		expect(t, reply.Body, "ping")
		fmt.Fprint(feed, "pong")
		expect(t, reply.Body, "pong")
		must.OK(t, caller.Close())
		_, _ = feed.Close(), reply.Body.Close()
	}
}

// unbuffered keeps Request.Write from adding a buffer.
type unbuffered struct{ io.Writer }

func (u unbuffered) WriteByte(b byte) error {
	_, err := u.Write([]byte{b})
	return err
}

type zeros struct{}

func (zeros) Read(p []byte) (int, error) {
	clear(p)
	return len(p), nil
}

// It is not parallel, as it counts the whole process's allocations.
func TestLargeBodiesAreNotKept(t *testing.T) {
	const size = 64 << 20
	r := rigFor(t, echo)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	reply, err := r.client.Post(r.url, "", io.LimitReader(zeros{}, size))
	must.OK(t, err)
	defer reply.Body.Close()
	n, err := io.Copy(io.Discard, reply.Body)
	must.OK(t, err)
	equal(t, n, size)
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > size/16 {
		t.Fatalf("allocated %d bytes", allocated)
	}
}

func TestEarlyAnswerReachesACallerThatStillSends(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, Events{})
	stall := t.Context()
	r.route(rawReplica(t, func(conn net.Conn, _ *bufio.Reader) {
		fmt.Fprint(conn, "HTTP/1.1 413 Too Large\r\nContent-Length: 2\r\n\r\nno")
		<-stall.Done()
	}))
	for range 3 {
		r.post(io.LimitReader(zeros{}, 1<<30)).want(t, 413, "no")
	}
	silent := r.send("POST /function/fn HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n").answer()
	silent.want(t, 413, "no")
	equal(t, silent.Close, true)
	r.get("").want(t, 413, "no")
}

func TestTimeout(t *testing.T) {
	t.Parallel()
	slow := replicaOf(t, "a", func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/stream" {
			fmt.Fprint(w, "hi")
			w.(http.Flusher).Flush()
		}
		hang(w, r)
	})
	r := newRig(t, Config{Timeout: 50 * time.Millisecond}, Events{})
	r.Set(Route{Endpoints: []Endpoint{slow}, Timeout: time.Millisecond})
	r.get("").want(t, 504, "fn: no reply within the timeout of 0.05s\n")
	r.Set(Route{Endpoints: []Endpoint{slow}, Timeout: 500 * time.Millisecond})
	stream := r.getLater("/stream")
	r.post(inChunks("hi")).want(t, 504, "fn: no reply within the timeout of 0.5s\n")
	equal(t, receive(t, stream).err, io.ErrUnexpectedEOF)
}

func TestWebSocketIsACallWithNoTimeout(t *testing.T) {
	t.Parallel()
	const timeout = 400 * time.Millisecond
	r := newRig(t, Config{Timeout: timeout}, Events{})
	r.route(replicaOf(t, "a", func(w http.ResponseWriter, r *http.Request) {
		if socket, err := websocket.Accept(w, r, nil); err == nil {
			conn := websocket.NetConn(r.Context(), socket, websocket.MessageText)
			defer conn.Close()
			fmt.Fprint(conn, "hello")
			_, _ = io.Copy(conn, conn)
		}
	}))
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	open := func() net.Conn {
		socket, _, err := websocket.Dial(ctx, r.url, nil) //nolint:bodyclose // the socket owns it
		must.OK(t, err)
		conn := websocket.NetConn(ctx, socket, websocket.MessageText)
		expect(t, conn, "hello")
		return conn
	}
	first, second := open(), open()
	time.Sleep(timeout + checkInterval)
	fmt.Fprint(first, "ping")
	expect(t, first, "ping")
	equal(t, r.InFlight("a"), 2)
	must.OK(t, first.Close())
	r.awaitLoad(1, 0)

	r.Abort("a")
	r.awaitLoad(0, 0)
	if _, err := second.Read(make([]byte, 1)); err == nil || ctx.Err() != nil {
		t.Fatalf("the socket outlived its replica: %v", err)
	}
}

func TestAbortEndsCallsInFlight(t *testing.T) {
	t.Parallel()
	started := make(chan struct{}, 2)
	r := rigFor(t, func(w http.ResponseWriter, r *http.Request) {
		started <- struct{}{}
		if r.URL.Path == "/flood" {
			_, _ = io.Copy(w, zeros{})
		}
		hang(w, r)
	})
	waiting := r.getLater("")
	notReading := r.send("GET /function/fn/flood HTTP/1.1\r\nHost: h\r\n\r\n")
	expect(t, notReading, "HTTP/1.1 200")
	receive(t, started)
	receive(t, started)
	// Long enough for the flood to fill the sockets.
	time.Sleep(100 * time.Millisecond)
	r.route()
	r.Abort("a")
	receive(t, waiting).want(t, 502, "fn: "+errLost.Error()+"\n")
	r.awaitLoad(0, 0)
}
