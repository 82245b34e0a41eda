package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/coder/websocket"

	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
)

// routes are chosen by the first segment of the path. Any other path is an echo.
var routes = map[string]func(*call) error{
	"":          info,      // reply.Info
	"stats":     info,      // reply.Info, without counting as a call
	"echo":      echo,      // reply.Echo, with ?status=N and each ?header=Name:value
	"stream":    stream,    // the request body, sent back as it arrives
	"sleep":     sleep,     // ?for=2s, then reply.Info
	"flaky":     flaky,     // sleep, unless fail_percent or spoil has it fail at once
	"spoil":     spoil,     // this replica fails /flaky from now on, but passes its checks
	"bytes":     sendBytes, // ?n=1024 bytes, with a length or ?chunked=true
	"events":    events,    // ?n=3 server-sent events, ?every=100ms
	"websocket": webSocket, // every message sent back
	"env":       environ,   // the environment as a JSON object
	"file":      file,      // ?path=: GET reads it, another method writes the body to it
	"unhealthy": unhealthy, // fails /_/health and the HEALTHCHECK, for good or ?for=5s
	"healthy":   healthy,   // undoes unhealthy
	"ready":     ready,     // a readiness path of the user's own, not counted as a call
	"unready":   unready,   // fails /ready ?for=5s
	"crash":     crash,     // exits with ?code=1 before answering
	"print":     output,    // the body, or ?mb=N of lines, to stdout or ?to=stderr
	"allocate":  allocate,  // keeps ?mb=N of memory
	"fetch":     fetch,     // relays GET ?url=, or with &async=true an async POST
	"fork":      fork,      // a child process fills ?mb=N, and its death ends this one unless ?survive=true
	"burn":      burn,      // uses ?millicores=N from now on
	"callback":  callback,  // keeps the request as a reply.Callback
	"callbacks": callbacks, // those kept, after the first ?skip=N
}

type call struct {
	*function
	w     http.ResponseWriter
	r     *http.Request
	query values
}

func (c *call) json(status int, body any) error {
	c.w.Header().Set("Content-Type", "application/json")
	c.w.WriteHeader(status)
	return json.NewEncoder(c.w).Encode(body)
}

// Write sends at once.
func (c *call) Write(p []byte) (int, error) {
	n, err := c.w.Write(p)
	if err != nil {
		return n, err
	}
	return n, http.NewResponseController(c.w).Flush()
}

func (c *call) wait(duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-c.r.Context().Done():
		return c.r.Context().Err()
	}
}

func info(c *call) error { return c.json(http.StatusOK, c.snapshot()) }

func echo(c *call) error {
	body, err := io.ReadAll(c.r.Body)
	if err != nil {
		return err
	}
	for _, header := range c.r.URL.Query()["header"] {
		name, value, _ := strings.Cut(header, ":")
		c.w.Header().Add(name, value)
	}
	path, query, _ := strings.Cut(c.r.RequestURI, "?")
	return c.json(c.query.number("status", http.StatusOK), reply.Echo{
		Method: c.r.Method, RawPath: path, RawQuery: query, Host: c.r.Host,
		Header: c.r.Header, ContentLength: c.r.ContentLength, Body: body,
	})
}

func stream(c *call) error {
	if err := http.NewResponseController(c.w).EnableFullDuplex(); err != nil {
		return err
	}
	c.w.Header().Set("Content-Type", "application/octet-stream")
	_, err := io.Copy(c, c.r.Body)
	return err
}

func sleep(c *call) error {
	// The server notices that a caller has left only once the body is read.
	if _, err := io.Copy(io.Discard, c.r.Body); err != nil {
		return err
	}
	if err := c.wait(c.query.duration("for", time.Second)); err != nil {
		return err
	}
	return info(c)
}

func spoil(c *call) error {
	c.spoiled.Store(true)
	return info(c)
}

func flaky(c *call) error {
	switch {
	case !c.spoiled.Load() && rand.IntN(100) >= c.failPercent:
		return sleep(c)
	case c.breakReplies:
		_, _ = io.WriteString(c, "the start of a reply")
		panic(http.ErrAbortHandler)
	}
	return errors.New("failing as asked")
}

var filler = bytes.Repeat([]byte(strings.Repeat("x", 127)+"\n"), 256)

func fill(w io.Writer, size int) error {
	for ; size > 0; size -= len(filler) {
		if _, err := w.Write(filler[:min(size, len(filler))]); err != nil {
			return err
		}
	}
	return nil
}

func sendBytes(c *call) error {
	if _, err := io.Copy(io.Discard, c.r.Body); err != nil {
		return err
	}
	size := c.query.number("n", 1024)
	if c.query.get("chunked") == "true" {
		return fill(c, size)
	}
	c.w.Header().Set("Content-Length", strconv.Itoa(size))
	return fill(c.w, size)
}

func events(c *call) error {
	c.w.Header().Set("Content-Type", "text/event-stream")
	for i := range c.query.number("n", 3) {
		if i > 0 {
			if err := c.wait(c.query.duration("every", 100*time.Millisecond)); err != nil {
				return err
			}
		}
		if _, err := fmt.Fprintf(c, "data: %d\n\n", i); err != nil {
			return err
		}
	}
	return nil
}

func webSocket(c *call) error {
	socket, err := websocket.Accept(c.w, c.r, nil)
	if err != nil {
		return err
	}
	defer func() { _ = socket.CloseNow() }()
	for err == nil {
		var kind websocket.MessageType
		var message []byte
		if kind, message, err = socket.Read(c.r.Context()); err == nil {
			err = socket.Write(c.r.Context(), kind, message)
		}
	}
	return nil // a hijacked connection takes no error reply
}

func environ(c *call) error {
	variables := map[string]string{}
	for _, variable := range os.Environ() {
		name, value, _ := strings.Cut(variable, "=")
		variables[name] = value
	}
	return c.json(http.StatusOK, variables)
}

func file(c *call) error {
	if c.r.Method == http.MethodGet {
		content, err := os.ReadFile(c.query.get("path"))
		if err != nil {
			return err
		}
		_, err = c.w.Write(content)
		return err
	}
	content, err := io.ReadAll(c.r.Body)
	if err != nil {
		return err
	}
	return os.WriteFile(c.query.get("path"), content, 0o600)
}

func unhealthy(c *call) error {
	unlock()
	if duration := c.query.duration("for", 0); duration > 0 {
		time.AfterFunc(duration, func() {
			if err := lock(); err != nil {
				log.Fatal(err)
			}
		})
	}
	return info(c)
}

func healthy(c *call) error {
	if err := lock(); err != nil {
		return err
	}
	return info(c)
}

func ready(c *call) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Now().Before(c.notReadyTo) {
		c.w.WriteHeader(http.StatusServiceUnavailable)
	}
	return nil
}

func unready(c *call) error {
	c.mu.Lock()
	c.notReadyTo = time.Now().Add(c.query.duration("for", time.Hour))
	c.mu.Unlock()
	return info(c)
}

func crash(c *call) error {
	os.Exit(c.query.number("code", 1))
	return nil
}

func output(c *call) error {
	out := os.Stdout
	if c.query.get("to") == "stderr" {
		out = os.Stderr
	}
	if _, err := io.Copy(out, c.r.Body); err != nil {
		return err
	}
	if err := fill(out, c.query.number("mb", 0)<<20); err != nil {
		return err
	}
	return info(c)
}

func allocate(c *call) error {
	c.allocate(c.query.number("mb", 1))
	return info(c)
}

func fetch(c *call) error {
	request, err := http.NewRequestWithContext(c.r.Context(), http.MethodGet, c.query.get("url"), nil)
	if err != nil {
		return err
	}
	if c.query.get("async") == "true" {
		request.Method = http.MethodPost
		request.Header.Set("X-Caravan-Async", "true")
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	c.w.WriteHeader(response.StatusCode)
	_, err = io.Copy(c.w, response.Body)
	return err
}
