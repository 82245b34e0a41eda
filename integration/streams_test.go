//go:build integration

package integration

import (
	"bufio"
	"bytes"
	"context"
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"testing"

	"github.com/coder/websocket"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// openEvents opens a stream that sends one event and then stays open. The gateway flushes only for this Accept.
func openEvents(t *testing.T, fn *harness.Function) *http.Response {
	t.Helper()
	const route = "/events?n=2&every=5m"
	request := fn.Client.NewRequest(t, http.MethodGet, fn.Path(route), nil)
	request.Header.Set("Accept", "text/event-stream")
	response, err := fn.Client.HTTP.Do(request)
	must.OK(t, err)
	if response.StatusCode != http.StatusOK {
		t.Fatalf("%s got status %d", route, response.StatusCode)
	}
	return response
}

func noise(size int64) io.Reader { return io.LimitReader(rand.NewChaCha8([32]byte{1}), size) }

func TestStreams(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1))
	direct := fn.Via(cluster.Provider(t))

	t.Run("large bodies", func(t *testing.T) {
		throughBoth(t, func(t *testing.T, client *harness.Client) {
			const size = 16 << 20
			upload, err := io.ReadAll(noise(size))
			must.OK(t, err)
			echo := harness.Decode[reply.Echo](t, client.Do(t, http.MethodPost, fn.Path("/echo"), string(upload)))
			if !bytes.Equal(echo.Body, upload) {
				t.Errorf("%d bytes arrived, which are not the %d sent", len(echo.Body), size)
			}
			for _, chunked := range []bool{false, true} {
				answer := client.Get(t, fn.Path(fmt.Sprintf("/bytes?n=%d&chunked=%t", size, chunked))).Want(t, http.StatusOK)
				if len(answer.Body) != size {
					t.Errorf("chunked=%t: got %d bytes, want %d", chunked, len(answer.Body), size)
				}
			}
		})
	})

	t.Run("an event arrives before the stream ends", func(t *testing.T) {
		throughBoth(t, func(t *testing.T, client *harness.Client) {
			events := openEvents(t, fn.Via(client))
			defer events.Body.Close()
			if line, err := bufio.NewReader(events.Body).ReadString('\n'); line != "data: 0\n" {
				t.Errorf("read %q (error: %v), want the first event", line, err)
			}
		})
	})

	// The gateway passes neither full-duplex calls nor WebSockets.
	t.Run("both directions at once", func(t *testing.T) {
		// Far more than the buffers on the way hold: the upload ends only if the reply flows meanwhile.
		const size = 128 << 20
		sent, received := sha256.New(), sha256.New()
		_, err := io.Copy(sent, noise(size))
		must.OK(t, err)
		response, err := direct.Client.HTTP.Do(direct.Client.NewRequest(t, http.MethodPost, fn.Path("/stream"), noise(size)))
		must.OK(t, err)
		defer response.Body.Close()
		if n, err := io.Copy(received, response.Body); err != nil || !bytes.Equal(sent.Sum(nil), received.Sum(nil)) {
			t.Errorf("status %d and %d bytes (error: %v), want the %d that were sent", response.StatusCode, n, err, size)
		}
	})

	t.Run("WebSocket", func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		defer cancel()
		socket, _, err := websocket.Dial(ctx, direct.Client.URL+fn.Path("/websocket"), nil) //nolint:bodyclose // the socket owns the body
		must.OK(t, err)
		for _, message := range []string{"ping", "pong"} {
			must.OK(t, socket.Write(ctx, websocket.MessageText, []byte(message)))
			if _, got, err := socket.Read(ctx); string(got) != message {
				t.Fatalf("sent %q and got %q (error: %v)", message, got, err)
			}
		}
		must.OK(t, socket.Close(websocket.StatusNormalClosure, ""))
	})
}
