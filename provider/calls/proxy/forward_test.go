package proxy

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestMethodAndTargetPassAsSent(t *testing.T) {
	t.Parallel()
	r := rigFor(t, func(w http.ResponseWriter, r *http.Request) { fmt.Fprint(w, r.Method, " ", r.RequestURI) })
	for sent, want := range map[string]string{
		"GET /function/fn":                            "GET /",
		"PURGE /function/fn?a=%20+b&a=;":              "PURGE /?a=%20+b&a=;",
		"PATCH /function/FN.OpenFaaS-Fn/a%2Fb//../c?": "PATCH /a%2Fb//../c?",
		"DELETE /function/fn/../../system/functions":  "DELETE /../../system/functions",
		"OPTIONS http://127.0.0.1:1/function/fn/x?y":  "OPTIONS /x?y",
		"TRACE /function/fn//127.0.0.1:1/":            "TRACE //127.0.0.1:1/",
	} {
		r.send(sent+" HTTP/1.1\r\nHost: 127.0.0.1:1\r\n\r\n").answer().want(t, 200, want)
	}
	r.send("CONNECT /function/fn HTTP/1.1\r\nHost: h\r\n\r\n").answer().want(t, 405, "fn: CONNECT is not supported\n")
}

func TestRequestHeaders(t *testing.T) {
	t.Parallel()
	seen := make(chan http.Header, 1)
	r := rigFor(t, func(_ http.ResponseWriter, r *http.Request) { seen <- r.Header })

	reply := r.send("POST /function/fn HTTP/1.1\r\nHost: front\r\nConnection: x-private\r\nX-Private: 1\r\nKeep-Alive: 5\r\n" +
		"x-many: 1\r\nTE: trailers\r\nX-Many: 2\r\nUpgrade: h2c\r\nX-Many: 3\r\nCookie: a=\"b\";c\r\nCookie: d=e\r\n" +
		"Authorization: Bearer t\r\nProxy-Authorization: x\r\nContent-Length: 1\r\n\r\n.").answer()
	id, start := reply.Header.Get(headerCallID), reply.Header.Get(headerStartTime)
	equal(t, regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12} \d{19}$`).MatchString(id+" "+start), true)
	equal(t, cmp.Diff(receive(t, seen), http.Header{
		"X-Many": {"1", "2", "3"}, "Cookie": {`a="b";c`, "d=e"}, "Authorization": {"Bearer t"}, "Content-Length": {"1"},
		headerCallID: {id}, headerStartTime: {start}, headerForwardedFor: {"127.0.0.1"}, headerForwardedHost: {"front"},
	}), "")

	reply = r.send("GET /function/fn HTTP/1.1\r\nHost: front\r\nX-Call-Id: c\r\nX-Start-Time: 1\r\nX-Forwarded-For: f\r\nX-Forwarded-Host: h\r\n\r\n").answer()
	equal(t, reply.Header.Get(headerCallID), "c")
	equal(t, cmp.Diff(receive(t, seen), http.Header{
		headerCallID: {"c"}, headerStartTime: {"1"}, headerForwardedFor: {"f"}, headerForwardedHost: {"h"},
	}), "")
}

func TestReplyHeaders(t *testing.T) {
	t.Parallel()
	for _, framing := range []string{"Content-Length: 2\r\n\r\nhi", "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n0\r\n\r\n", "\r\nhi"} {
		reply := rigSaying(t, "HTTP/1.1 302 Found\r\nConnection: close, X-Private\r\nX-Private: 1\r\nKeep-Alive: 5\r\nLocation: /x\r\n"+
			"X-Many: 1\r\nX-Many: 2\r\nX-Many: 3\r\nSet-Cookie: a=1\r\nSet-Cookie: a=2; Path=/\r\nContent-Encoding: gzip\r\n"+framing).get("")
		reply.want(t, 302, "hi")
		equal(t, reply.Close, false)
		for _, added := range []string{"Date", "Content-Length", headerCallID, headerStartTime} {
			reply.Header.Del(added)
		}
		equal(t, cmp.Diff(reply.Header, http.Header{
			"Location": {"/x"}, "X-Many": {"1", "2", "3"}, "Set-Cookie": {"a=1", "a=2; Path=/"}, "Content-Encoding": {"gzip"},
		}), "")
	}
}

func TestTrailersOfAReplyPass(t *testing.T) {
	t.Parallel()
	reply := rigFor(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Trailer", "X-Sum")
		fmt.Fprint(w, "hi")
		w.Header().Set("X-Sum", "7")
	}).get("")
	reply.want(t, 200, "hi")
	equal(t, cmp.Diff(reply.Trailer, http.Header{"X-Sum": {"7"}}), "")
}

func TestBodiesOfEverySizeShareOneConnection(t *testing.T) {
	t.Parallel()
	r := rigFor(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("X-Peer", r.RemoteAddr)
		if r.ContentLength >= 0 {
			w.Header().Set("Content-Length", strconv.Itoa(len(body)))
		}
		_, _ = w.Write(body)
	})
	peers := map[string]bool{}
	sizes := []int{0, 1, maxInlineBody, maxInlineBody + 1, bufferSize - 1, bufferSize, bufferSize + 1, 1 << 20}
	for _, size := range sizes {
		body := strings.Repeat("0123456789a", size/11+1)[:size]
		for _, sent := range []io.Reader{strings.NewReader(body), inChunks(body)} {
			// The body is no form, whatever it says.
			reply := answerOf(r.client.Post(r.url, "multipart/form-data; boundary=x", sent))
			reply.want(t, 200, body)
			equal(t, reply.Close, false)
			peers[reply.Header.Get("X-Peer")] = true
			r.awaitLoad(0, 0)
		}
	}
	if len(peers) > len(sizes)/2 {
		t.Fatalf("%d calls took %d connections", 2*len(sizes), len(peers))
	}
}

func TestRepliesWithoutABodyKeepTheConnectionInStep(t *testing.T) {
	t.Parallel()
	r := rigFor(t, func(w http.ResponseWriter, r *http.Request) {
		status, _ := strconv.Atoi(r.URL.RawQuery)
		w.WriteHeader(status)
		fmt.Fprint(w, "hello")
	})
	const end = " HTTP/1.1\r\nHost: h\r\n\r\n"
	caller := r.send("HEAD /function/fn?200" + end + "GET /function/fn?204" + end + "GET /function/fn?304" + end + "GET /function/fn?201" + end)
	head := answerOf(http.ReadResponse(caller.in, &http.Request{Method: http.MethodHead}))
	head.want(t, 200, "")
	equal(t, head.ContentLength, 5)
	caller.answer().want(t, 204, "")
	caller.answer().want(t, 304, "")
	caller.answer().want(t, 201, "hello")
}

func TestInterimReplies(t *testing.T) {
	t.Parallel()
	r := rigFor(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		w.Header().Set("Link", "</a>")
		w.WriteHeader(http.StatusEarlyHints)
		_, _ = w.Write(body)
	})
	caller := r.send("POST /function/fn HTTP/1.1\r\nHost: h\r\nExpect: 100-continue\r\nContent-Length: 2\r\n\r\n")
	caller.answer().want(t, 100, "")
	fmt.Fprint(caller, "hi")
	hints := caller.answer()
	hints.want(t, 103, "")
	equal(t, hints.Header.Get("Link"), "</a>")
	caller.answer().want(t, 200, "hi")
}

func TestHTTP10CallerGetsNoChunks(t *testing.T) {
	t.Parallel()
	const start = "HTTP/1.1 103 Early Hints\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n"
	reply := rigSaying(t, start+"0\r\n\r\n").send("GET /function/fn HTTP/1.0\r\nConnection: keep-alive\r\n\r\n").answer()
	reply.want(t, 200, "hi")
	equal(t, len(reply.TransferEncoding), 0)
	if cut := rigSaying(t, start).send("GET /function/fn HTTP/1.0\r\n\r\n").answer(); cut.err == nil {
		t.Fatalf("a cut reply looks whole: %q", cut.body)
	}
}

func TestCutReplyIsVisiblyCut(t *testing.T) {
	t.Parallel()
	for _, framing := range []string{"Content-Length: 3\r\n\r\nhi", "Transfer-Encoding: chunked\r\n\r\n2\r\nhi\r\n", "Transfer-Encoding: chunked\r\n\r\n3\r\nhi"} {
		reply := rigSaying(t, "HTTP/1.1 200 OK\r\n"+framing).get("")
		equal(t, reply.body, "hi")
		equal(t, reply.err, io.ErrUnexpectedEOF)
	}
}

func TestUnusableReplyIs502(t *testing.T) {
	t.Parallel()
	for reply, want := range map[string]error{
		"":                               errNoReply,
		"HTTP/1.1 200 OK\r\nX":           errNoReply,
		"hello there\r\n\r\n":            errBadReply,
		"HTTP/1.1 101 Switching\r\n\r\n": errBadReply,
		"HTTP/1.1 200 OK\r\nX: " + strings.Repeat("x", bufferSize) + "\r\n\r\n": errBigReply,
	} {
		rigSaying(t, reply).get("").want(t, 502, "fn: "+want.Error()+"\n")
	}
}

func TestBytesAfterAReplyReachNoOtherCaller(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, Events{})
	r.route(rawReplica(t, func(conn net.Conn, in *bufio.Reader) {
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nhiHTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\nstray")
		_, _ = io.Copy(io.Discard, in)
	}))
	r.get("").want(t, 200, "hi")
	r.get("").want(t, 200, "hi")
}

func TestBrokenBodyNeverLooksWhole(t *testing.T) {
	t.Parallel()
	outcome := make(chan error, 1)
	r := rigFor(t, func(_ http.ResponseWriter, r *http.Request) {
		_, err := io.ReadAll(r.Body)
		outcome <- err
	})
	reply := r.send("POST /function/fn HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nhi\r\nnonsense\r\n").answer()
	reply.want(t, 400, "fn: "+errBadBody.Error()+"\n")
	equal(t, reply.Close, true)
	equal(t, receive(t, outcome), io.ErrUnexpectedEOF)

	must.OK(t, r.send("POST /function/fn HTTP/1.1\r\nHost: h\r\nContent-Length: 99999\r\n\r\nhi").Close())
	equal(t, receive(t, outcome), io.ErrUnexpectedEOF)
}
