package api

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// answers reports whether "STATUS BODY" has the status of want and holds the rest of it.
func answers(got, want string) bool {
	status, phrase, _ := strings.Cut(want, " ")
	return strings.HasPrefix(got, status) && strings.Contains(got, phrase)
}

func TestWritesReachControl(t *testing.T) {
	s := serve(t)
	for request, want := range map[string]string{
		`POST /system/functions {"service":"a","image":"r.test/a","labels":null,"network":"","registryAuth":""}`: "deploy a r.test/a",
		"PUT /system/functions/?namespace=prod \ufeff{\"Service\": \" a\",\r\n\"image\":\"r.test/a\"}\r\n":       "update a.prod r.test/a",

		`PUT /system/functions {"service":"a","undo":{}}`:                                 "undo a 0",
		`PUT /system/functions {"service":"a","namespace":"prod","undo":{"to":2}}`:        "undo a.prod 2",
		`DELETE /system/functions {"functionName":"a","namespace":"prod"}`:                "delete a.prod",
		`DELETE /system/functions?namespace=prod {"functionName":"a"}`:                    "delete a.prod",
		`POST /system/scale-function/a?namespace=prod {"serviceName":"a","replicas":3}`:   "scale a.prod 3",
		`POST /system/scale-function/a?namespace= {"replicas":0,"namespace":"prod"}`:      "scale a.prod 0",
		`POST /system/scale-function/a.prod {"serviceName":"a.prod","replicas":1}`:        "scale a.prod 1",
		`POST /system/secrets {"name":"tls.key","value":" x\n"}`:                          `create secret tls.key " x\n"`,
		`POST /system/secrets {"name":"file","value":"x","rawValue":"eAo="}`:              `create secret file "x\n"`,
		`POST /system/secrets {"name":"binary","value":"\ufffd\ufffd","rawValue":"//4K"}`: `create secret binary "\xff\xfe\n"`,
		`PUT /system/secrets?namespace=prod {"name":"a","rawValue":"AA=="}`:               `update secret a.prod "\x00"`,
		`DELETE /system/secrets {"name":"a","namespace":"prod"}`:                          "delete secret a.prod",
		`POST /system/namespace/ {"name":"prod","labels":{"a":"b"}}`:                      "create namespace {prod map[a:b] map[]}",
		`PUT /system/namespace/prod {"annotations":{"a":"b"}}`:                            "update namespace {prod map[] map[a:b]}",
		`DELETE /system/namespace/prod`:                                                   "delete namespace prod",
	} {
		if got, calls := s.do(request), s.taken(); !answers(got, "202") || calls != want {
			t.Errorf("%s\nanswered %s after %q; want 202 after %q", request, got, calls, want)
		}
	}
}

func TestBadRequestsChangeNothing(t *testing.T) {
	s := serve(t)
	const deploy = `POST /system/functions {"service":"a","image":"r.test/a"`
	for request, want := range map[string]string{
		deploy + `,"enVars":{}}`:                  `400 "enVars" is not known`,
		deploy + `,"limits":{"ram":"1Gi"}}`:       `400 "ram" is not known`,
		deploy + `,"envVars":{"debug":true}}`:     "400 400 envVars: expected text, in quotes",
		deploy + `,"secrets":"a"}`:                "400 400 secrets: expected a list",
		deploy + `,"network":"host"}`:             "400 network",
		deploy + `,"registryAuth":"hunter2"}`:     "400 DOCKER_CONFIG",
		deploy + `,"limits":{"memory":"128"}}`:    "400 128Mi",
		deploy + `,"undo":{}}`:                    "400 with PUT",
		deploy + `}{}`:                            "400 one object",
		deploy + `,}`:                             "400 not valid JSON at byte",
		deploy + `,"envProcess":"caf` + "\xe9\"}": "400 not UTF-8",
		deploy: "400 cut short",

		`POST /system/functions`:                                        "400 empty",
		`POST /system/functions []`:                                     "400 expected an object",
		`POST /system/functions null`:                                   "400 name is missing",
		`POST /system/functions ` + strings.Repeat(" ", maxBodyBytes+1): "413 1 MiB",

		`PUT /system/functions {"service":"a","image":"r.test/a","undo":{}}`:        "400 only service and namespace",
		`PUT /system/functions {"service":"a","undo":{"to":-1}}`:                    "400 undo.to",
		`DELETE /system/functions?namespace=a {"functionName":"f","namespace":"b"}`: "400 give one value",
		`DELETE /system/functions?namespace=a&namespace=b {"functionName":"f"}`:     "400 give one value",
		`DELETE /system/functions?namespce=a {"functionName":"f"}`:                  `400 "namespce" is not known`,
		`POST /system/scale-function/a {"serviceName":"a"}`:                         "400 replicas",
		`POST /system/scale-function/a {"replicas":-1}`:                             "400 from 0 to 1000",
		`POST /system/scale-function/a {"replicas":1001}`:                           "400 from 0 to 1000",
		`POST /system/scale-function/a {"replicas":"2"}`:                            "400 whole number",
		`POST /system/scale-function/a {"serviceName":"b","replicas":1}`:            "400 give one value",
		`POST /system/secrets {"name":"a"}`:                                         "400 no value",
		`POST /system/secrets {"name":"a","value":"hunter2","rawValue":"eA=="}`:     "400 differ",
		`POST /system/secrets {"name":"a","rawValue":"hunter2!"}`:                   "400 base64",
		`POST /system/secrets {"name":"a","value":hunter2}`:                         "400 not valid JSON",
		`POST /system/namespace/ {}`:                                                "400 name is missing",
		`DELETE /system/namespace/`:                                                 "400 name is missing",
		`PUT /system/namespace/a`:                                                   "400 empty",
		`PUT /system/namespace/a {"name":"b"}`:                                      "400 give one value",
		`PUT /system/namespace/a {"labels":{"":"b"}}`:                               "400 labels",
		`GET /system/logs`:                       "400 name is missing",
		`GET /system/logs?name=a&tail=all`:       "400 tail",
		`GET /system/logs?name=a&since=5m`:       "400 since",
		`GET /system/logs?name=a&follow=perhaps`: "400 follow",
		`GET /system/function/_all?history=1`:    "400 one function at a time",
		`GET /system/function/absent`:            "404 absent not found",
		`GET /system/telemetry`:                  "404 nothing is served",
		`GET /`:                                  "404 nothing is served",
		`PATCH /system/secrets`:                  "405 GET, POST, PUT, DELETE",
		`POST /healthz`:                          "405 GET, HEAD",
	} {
		if got, calls := s.do(request), s.taken(); !answers(got, want) || calls != "" || strings.Contains(got, "hunter2") {
			t.Errorf("%.120s\nanswered %s after %q; want %s", request, got, calls, want)
		}
	}
}

func TestEachKindOfErrorHasItsStatus(t *testing.T) {
	s := serve(t)
	const body = ` /system/functions {"service":"a","image":"r.test/a"}`
	gone := orchestrators.Errorf(orchestrators.ErrNotFound, "gone")
	for _, c := range []struct {
		err       error
		put, post string
	}{
		{gone, "404 gone", "400 gone"},
		{orchestrators.Errorf(orchestrators.ErrConflict, "taken"), "409 taken", "409 taken"},
		{orchestrators.Invalid("secret: %w", gone), "400 secret: gone", "400 secret: gone"},
		{orchestrators.Errorf(orchestrators.ErrUnavailable, "no leader: %w", gone), "503 no leader", "503 no leader"},
		{context.DeadlineExceeded, "503 did not answer in time", "503 did not answer in time"},
		{errors.New("odd"), "500 odd", "500 odd"},
	} {
		s.fail(c.err)
		if put, post := s.do("PUT"+body), s.do("POST"+body); !answers(put, c.put) || !answers(post, c.post) {
			t.Errorf("%v: PUT answered %s and POST %s; want %s and %s", c.err, put, post, c.put, c.post)
		}
	}
}

func TestHealthGivesTheReason(t *testing.T) {
	s := serve(t, func(c *Config) { c.Ready = func() error { return errors.New("no leader") } })
	if got := s.do("GET /healthz"); !answers(got, "503 no leader") {
		t.Error(got)
	}
}

func TestABodyThatWasNotReadIsNotTakenForARequest(t *testing.T) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(serve(t).url, "http://"))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	fmt.Fprint(conn, "POST /system/secrets HTTP/1.1\r\nHost: test\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n")
	response, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusUnauthorized || !response.Close {
		t.Errorf("answered %s, closing %v", response.Status, response.Close)
	}
}

func TestLogsAreOneObjectALine(t *testing.T) {
	s := serve(t)
	for query, text := range map[string]string{
		"name=a.prod&tail=-1&follow=0":                                 "tail 0 since 00:00:00",
		"name=a&namespace=prod&tail=5&since=2026-01-31T09:00:00+02:00": "tail 5 since 07:00:00",
	} {
		want := `200 {"name":"a","namespace":"prod","instance":"r1","timestamp":"1970-01-01T00:01:00Z","text":"` + text + ` \ufffd\n"}`
		if got := s.do("GET /system/logs?" + query); got != want {
			t.Errorf("got  %s\nwant %s", got, want)
		}
	}
}

func TestAFollowerThatLeavesIsNoticedThoughNothingIsPrinted(t *testing.T) {
	s := serve(t)
	response, err := http.DefaultClient.Do(s.request("GET /system/logs?name=a&follow=true"))
	if err != nil {
		t.Fatal(err)
	}
	line, err := bufio.NewReader(response.Body).ReadString('\n')
	response.Body.Close()
	if err != nil || !strings.Contains(line, "tail 0") {
		t.Fatalf("got %q, %v", line, err)
	}
	select {
	case <-s.unfollowed:
	case <-time.After(time.Minute):
		t.Error("the read goes on")
	}
}

// inMemory makes one request without a network.
func inMemory(a *API, c *fasthttp.RequestCtx, method, target string, body io.Reader) {
	c.Response.Reset()
	c.Request.Header.SetMethod(method)
	c.Request.SetRequestURI(target)
	if body != nil {
		c.Request.SetBodyStream(body, chunked)
	}
	a.Serve(c)
}

func FuzzWrites(f *testing.F) {
	targets := []string{"/system/functions", "/system/scale-function/a", "/system/secrets", "/system/namespace/"}
	for i, body := range []string{`{"service":"a","image":"r.test/a"}`, `{"replicas":1}`, `{"name":"a","rawValue":"eA=="}`, `{"name":"a"}`} {
		f.Add(uint8(i), body)
	}
	f.Fuzz(func(t *testing.T, target uint8, body string) {
		var c fasthttp.RequestCtx
		fake := &control{}
		inMemory(newAPI(fake, withoutLogin), &c, http.MethodPost, targets[int(target)%len(targets)], strings.NewReader(body))
		status, called := c.Response.StatusCode(), fake.taken() != ""
		if called != (status == http.StatusAccepted) || status >= http.StatusInternalServerError {
			t.Fatalf("answered %d %s, and control was called: %v", status, c.Response.Body(), called)
		}
	})
}
