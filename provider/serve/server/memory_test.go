package server

import (
	"bufio"
	"fmt"
	"net"
	"runtime"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

func await(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for end := time.Now().Add(patience); !holds(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatalf("waited in vain for %s", what)
		}
	}
}

func awaitAllReleased(t *testing.T, s *Server) {
	t.Helper()
	await(t, "all memory to be released", func() bool { return s.conns.budget.Used() == 0 })
}

func TestHeadersOfAnySizeShareAConnection(t *testing.T) {
	t.Parallel()
	s := start(t, Config{}, func(ctx *fasthttp.RequestCtx) {
		fmt.Fprintf(ctx, "<%d %d>", len(ctx.Request.Header.Peek("X")), len(ctx.PostBody()))
	}, nil)
	sizes := rapid.OneOf(rapid.IntRange(0, 100), rapid.IntRange(smallBuffer-100, smallBuffer), rapid.IntRange(0, maxHeaderSize-100))
	rapid.Check(t, func(r *rapid.T) {
		c := connect(t, s)
		defer c.Close()
		for range rapid.IntRange(1, 3).Draw(r, "rounds") {
			var pipelined string
			var wanted []string
			for range rapid.IntRange(1, 3).Draw(r, "requests") {
				header, body := sizes.Draw(r, "header"), sizes.Draw(r, "body")
				pipelined += "POST /function/a HTTP/1.1\r\nHost: h\r\nX: " + strings.Repeat("x", header) +
					"\r\nContent-Length: " + strconv.Itoa(body) + "\r\n\r\n" + strings.Repeat("y", body)
				wanted = append(wanted, fmt.Sprintf("<%d %d>", header, body))
			}
			split := rapid.IntRange(0, len(pipelined)).Draw(r, "split")
			fmt.Fprint(c, pipelined[:split])
			fmt.Fprint(c, pipelined[split:])
			for _, want := range wanted {
				if c.want(200, want) {
					t.Fatal("the connection was not kept alive")
				}
			}
		}
	})
	awaitAllReleased(t, s)
}

// It is not parallel, since it measures the whole process.
func TestIdleConnectionIsCheapWhateverItCarried(t *testing.T) {
	const connections = 300
	s := start(t, Config{}, say(strings.Repeat("x", 60<<10)), nil)
	heap := func() int {
		var stats runtime.MemStats
		runtime.GC()
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int(stats.HeapAlloc)
	}
	before, in := heap(), bufio.NewReader(nil)
	for i := range connections {
		conn, err := net.Dial("tcp", address(s))
		must.OK(t, err)
		defer conn.Close()
		in.Reset(conn)
		client{conn, t, in}.get("/function/a", "X: "+strings.Repeat("x", i%2*60<<10)).want(200, "x")
	}
	await(t, "the large buffers to be given up", func() bool { return s.conns.budget.Used() == connections*connCost })
	each := (heap() - before) / connections
	if t.Logf("%d bytes each", each); each > 12<<10 {
		t.Error("that is too much")
	}
}

func TestWaitingConnectionsMakeRoomForNewOnes(t *testing.T) {
	t.Parallel()
	// The budget is 2 MiB, of which waiting connections get half.
	s := start(t, Config{Memory: 8 << 20}, say("call"), say("management"))
	var stalled []client
	for range 50 {
		c := connect(t, s)
		fmt.Fprint(c, "GET /function/a HTTP/1.1\r\nHo")
		stalled = append(stalled, c)
	}
	operator := connect(t, s).get("/system/info")
	operator.want(200, "management")
	if open := len(s.conns.open()); open > 34 {
		t.Fatalf("%d connections are open", open)
	}
	// Evicting every other connection would not make room for this header.
	greedy := connect(t, s).get("/function/a", strings.Repeat("A:\r\n", 16_000)+"A: b")
	greedy.want(503, "overloaded")
	for _, c := range append(stalled, operator, greedy) {
		must.OK(t, c.Close())
	}
	awaitAllReleased(t, s)
}
