//go:build integration

package integration

import (
	"errors"
	"testing"

	"github.com/nats-io/nats.go"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/credential"
)

func TestQueueTakesOnlyItsCredentialAndStopsCleanly(t *testing.T) {
	t.Parallel()
	queue := cluster.StartQueue(t)
	for _, token := range []string{"", cluster.Password} {
		if _, err := nats.Connect(queue.URL, nats.Token(token)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("with the token %q: %v", token, err)
		}
	}
	conn, err := nats.Connect(queue.URL, nats.Token(credential.ForQueue(harness.User, cluster.Password)))
	must.OK(t, err)
	conn.Close()
	if code := queue.Stop(t); code != 0 {
		t.Errorf("SIGTERM ended the queue with code %d", code)
	}
}
