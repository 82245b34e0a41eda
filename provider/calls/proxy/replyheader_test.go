package proxy

import (
	"bufio"
	"io"
	"net"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"
)

func TestReplyWithBareLineFeeds(t *testing.T) {
	t.Parallel()
	const body = "a\n\nb\n\ncd"
	for name, reply := range map[string]string{
		"with a length": "HTTP/1.1 200 OK\nX-A: b\nContent-Length: 8\n\n" + body,
		"until close":   "HTTP/1.0 200 OK\nX-A: b\n\n" + body,
		"chunked":       "HTTP/1.1 200 OK\nX-A: b\nTransfer-Encoding: chunked\n\n8\r\n" + body + "\r\n0\r\n\r\n",
		"after interim": "HTTP/1.1 100 Continue\n\nHTTP/1.1 200 OK\r\nX-A: b\nContent-Length: 8\r\n\n" + body,
	} {
		t.Run(name, func(t *testing.T) {
			a := rigSaying(t, reply).get("")
			a.want(t, 200, body)
			equal(t, a.Header.Get("X-A"), "b")
		})
	}
	t.Run("on a connection that stays open", func(t *testing.T) {
		r := newRig(t, Config{}, Events{})
		r.route(rawReplica(t, func(conn net.Conn, in *bufio.Reader) {
			_, _ = io.WriteString(conn, "HTTP/1.1 200 OK\nContent-Length: 2\n\nhi")
			_, _ = in.ReadByte()
		}))
		r.get("").want(t, 200, "hi")
	})
}

func TestAnyLineEndingsInAnyPieces(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var header string
		for _, line := range []string{"HTTP/1.1 103 Early Hints", "Link: l", "", "HTTP/1.1 201 Created", "X-A: b", "X-Folded: c", " d", ""} {
			header += line + rapid.SampledFrom([]string{"\n", "\r\n"}).Draw(t, "ending")
		}
		body := rapid.StringOf(rapid.RuneFrom([]rune("x\r\n"))).Draw(t, "body")
		var from io.Reader = strings.NewReader(header + body)
		if rapid.Bool().Draw(t, "split") {
			from = iotest.OneByteReader(from)
		}
		c := calls.New().(*call)
		c.replies = bufio.NewReader(from)
		got := &c.reply.Header
		if err := c.parseReplyHeader(); err != nil || got.StatusCode() != 103 || string(got.Peek("Link")) != "l" {
			t.Fatalf("got %q, %v", got, err)
		}
		if err := c.parseReplyHeader(); err != nil || got.StatusCode() != 201 || string(got.Peek("X-Folded")) != "c d" {
			t.Fatalf("got %q, %v", got, err)
		}
		if left, _ := io.ReadAll(c.replies); string(left) != body {
			t.Fatalf("the body is %q", left)
		}
	})
}
