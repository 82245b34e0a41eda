package proxy

import (
	"bufio"
	"fmt"
	"net"
	"runtime"
	"strings"
	"testing"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// BenchmarkCall times whole calls on 32 connections. The caller and the replica
// run in the same process, and allocate next to nothing.
func BenchmarkCall(b *testing.B) {
	kib := strings.Repeat("x", 1<<10)
	chunk := "8000\r\n" + strings.Repeat(kib, 32) + "\r\n"
	for _, call := range []struct{ name, request string }{
		{"tiny", "GET /function/fn HTTP/1.1\r\nHost: h\r\n\r\n"},
		{"1KiB", "POST /function/fn HTTP/1.1\r\nHost: h\r\nContent-Length: 1024\r\n\r\n" + kib},
		{"1KiB-chunked", fmt.Sprintf("POST /function/fn HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n400\r\n%s\r\n0\r\n\r\n", kib)},
		{"6KiB-header", "GET /function/fn HTTP/1.1\r\nHost: h\r\nCookie: " + strings.Repeat(kib, 6) + "\r\n\r\n"},
		{"1MiB", "POST /function/fn HTTP/1.1\r\nHost: h\r\nContent-Length: 1048576\r\n\r\n" + strings.Repeat(kib, 1024)},
		{"1MiB-chunked", "POST /function/fn HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n" + strings.Repeat(chunk, 32) + "0\r\n\r\n"},
	} {
		b.Run(call.name, func(b *testing.B) {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			must.OK(b, err)
			defer l.Close()
			replica := &fasthttp.Server{ReadBufferSize: 8 << 10, Handler: func(ctx *fasthttp.RequestCtx) { ctx.SetBody(ctx.PostBody()) }}
			go func() { _ = replica.Serve(l) }()
			r := newRig(b, Config{}, Events{})
			r.route(endpointOf("a", l))
			b.ReportAllocs()
			b.SetParallelism(max(1, 32/runtime.GOMAXPROCS(0)))
			b.ResetTimer()
			b.RunParallel(func(pb *testing.PB) {
				if err := callUntilDone(pb, r.addr, call.request); err != nil {
					b.Error(err)
				}
			})
		})
	}
}

func callUntilDone(pb *testing.PB, addr, request string) error {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	in, bytes := bufio.NewReader(conn), []byte(request)
	var reply fasthttp.Response
	for pb.Next() {
		if _, err := conn.Write(bytes); err != nil {
			return err
		}
		if err := reply.Read(in); err != nil {
			return err
		}
		if reply.StatusCode() != fasthttp.StatusOK {
			return fmt.Errorf("got %d", reply.StatusCode())
		}
	}
	return nil
}
