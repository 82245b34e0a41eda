package queue_test

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/faas-caravan/faas-caravan/queue"
	"github.com/faas-caravan/faas-caravan/queue/queuetest"
)

const token = "token"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func connect(t *testing.T, url string) jetstream.JetStream {
	t.Helper()
	conn, err := nats.Connect(url, nats.Token(token), nats.NoReconnect())
	check(t, err)
	t.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	check(t, err)
	return js
}

func TestALargeMessageSurvivesARestart(t *testing.T) {
	t.Parallel()
	q := queuetest.Start(t, token)
	js := connect(t, q.URL())
	_, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: "calls"})
	check(t, err)
	const size = queue.MaxPayload - 1<<10
	_, err = js.Publish(t.Context(), "calls", make([]byte, size))
	check(t, err)

	q.Restart(t)
	stream, err := connect(t, q.URL()).Stream(t.Context(), "calls")
	check(t, err)
	if state := stream.CachedInfo().State; state.Msgs != 1 || state.Bytes < size {
		t.Errorf("the stream holds %+v", state)
	}
}

func TestTheTokenIsRequired(t *testing.T) {
	t.Parallel()
	q := queuetest.Start(t, token)
	for _, given := range []string{"", "wrong"} {
		if _, err := nats.Connect(q.URL(), nats.Token(given)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("with the token %q: %v", given, err)
		}
	}
}
