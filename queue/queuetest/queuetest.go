// Package queuetest runs a real queue inside a test.
package queuetest

import (
	"net/url"
	"strconv"
	"testing"

	"github.com/faas-caravan/faas-caravan/queue"
)

// Queue listens on a loopback port, and stores in a temporary directory.
type Queue struct {
	*queue.Server
	config queue.Config
}

// Start runs a queue until the test ends. Clients need the token, unless it is empty.
func Start(t testing.TB, token string) *Queue {
	t.Helper()
	q := &Queue{config: queue.Config{Host: "127.0.0.1", Port: queue.AnyPort, Dir: t.TempDir(), Token: token}}
	q.Restart(t)
	t.Cleanup(func() { q.Stop() })
	address, err := url.Parse(q.URL())
	if err == nil {
		q.config.Port, err = strconv.Atoi(address.Port())
	}
	if err != nil {
		t.Fatal(err)
	}
	return q
}

// Restart stops the queue if it runs, and starts it on the same port and store.
func (q *Queue) Restart(t testing.TB) {
	t.Helper()
	if q.Server != nil {
		q.Stop()
	}
	server, err := queue.Start(q.config)
	if err != nil {
		t.Fatal(err)
	}
	q.Server = server
}
