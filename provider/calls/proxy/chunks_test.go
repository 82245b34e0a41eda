package proxy

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httputil"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestWholeChunksAgreesWithNetHTTP(t *testing.T) {
	t.Parallel()
	// The content looks like framing.
	content := rapid.SliceOfN(rapid.SampledFrom([]string{"0", "2", "\r\n", lastChunk, "x"}), 1, 12)
	rapid.Check(t, func(t *rapid.T) {
		var wire []byte
		for _, parts := range rapid.SliceOfN(content, 0, 4).Draw(t, "chunks") {
			chunk := strings.Join(parts, "")
			wire = fmt.Appendf(wire, "%x\r\n%s\r\n", len(chunk), chunk)
		}
		wire = append(wire, lastChunk...)
		want, _ := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(wire)))
		var got []byte
		if !wholeChunks(wire, func(chunk []byte) { got = append(got, chunk...) }) || !bytes.Equal(got, want) {
			t.Fatalf("%q gave %q, want %q", wire, got, want)
		}
		for end := range len(wire) {
			if wholeChunks(wire[:end], func([]byte) {}) {
				t.Fatalf("%q is cut short", wire[:end])
			}
		}
		if wholeChunks(append(wire, wire...), func([]byte) {}) {
			t.Fatalf("%q twice is two bodies", wire)
		}
	})
}

const chunkedPost = "POST /function/fn HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n"

func TestChunksThatComeWithTheirHeader(t *testing.T) {
	t.Parallel()
	r := rigFor(t, func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%s %v", body, err)
	})
	caller := r.send("")
	for _, body := range []string{"2\r\nhi\r\n0\r\n\r\n", "1\r\nh\r\n01\r\ni\r\n0\r\n\r\n", "2;a=b\r\nhi\r\n0\r\n\r\n", "2\r\nhi\r\n0\r\nX-Sum: 0\r\n\r\n"} {
		for pipelined := 1; pipelined <= 2; pipelined++ {
			fmt.Fprint(caller, strings.Repeat(chunkedPost+body, pipelined))
			for range pipelined {
				caller.answer().want(t, 200, "hi <nil>")
			}
		}
	}
	fmt.Fprint(caller, strings.Replace(chunkedPost, "/fn", "/other", 1)+"2\r\nhi\r\n0\r\n\r\n")
	equal(t, caller.answer().StatusCode, 404)
	fmt.Fprint(caller, chunkedPost+lastChunk)
	caller.answer().want(t, 200, " <nil>")
}

func TestChunkThatEndsLikeABodyIsStreamed(t *testing.T) {
	t.Parallel()
	caller := rigFor(t, echo).send(chunkedPost + "3\r\n0\r\n\r\n")
	reply, err := http.ReadResponse(caller.in, nil)
	equal(t, err, nil)
	defer reply.Body.Close()
	expect(t, reply.Body, "0\r\n")
	fmt.Fprint(caller, "2\r\nhi\r\n0\r\n\r\n")
	answerOf(reply, nil).want(t, 200, "hi")
}

func TestChunkedReplyThatHasAllComeGetsALength(t *testing.T) {
	t.Parallel()
	const start = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n"
	reply := rigSaying(t, start+"1\r\ni\r\n0\r\n\r\n").get("")
	reply.want(t, 200, "hi")
	equal(t, reply.ContentLength, 2)
	rigSaying(t, start+"1;a=b\r\ni\r\n0\r\n\r\n").get("").want(t, 200, "hi")
}
