package proxy

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/internal/socket"
)

// dialTimeout is under the second after which a lost first packet is sent again.
const dialTimeout = 500 * time.Millisecond

// conn is a connection to one replica.
type conn struct {
	socket.Conn
	idleSince time.Time
}

// dial gives the call a new connection in place of any that it has.
func (c *call) dial() (*refusal, error) {
	if c.conn != nil {
		_ = c.conn.Close()
	}
	var dialled socket.Conn
	err := c.whileCallerWaits(func(ctx context.Context) (err error) {
		limited, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		if dialled, err = c.proxy.config.Network.Dial(limited, c.endpoint.Addr); err != nil && ctx.Err() != nil {
			return errCallerLeft
		}
		return err
	})
	switch {
	case errors.Is(err, errCallerLeft):
		return nil, err
	case err != nil:
		c.proxy.config.Logger.Debug("dial failed", "function", c.id.String(), "replica", c.endpoint.ID, "error", err)
		if failed := c.pool.events.DialFailed; failed != nil {
			failed(c.endpoint.ID)
		}
		return &unreachable, nil
	case !c.pool.attach(&c.ticket, &conn{Conn: dialled}):
		return &unreachable, nil
	}
	return nil, nil
}

// Read reads from the replica. The connection's deadline serves as a tick on
// which to check the caller and the timeout, so a quick call needs no watcher.
func (c *call) Read(p []byte) (int, error) {
	if c.readErr == nil && c.beforeRead != nil {
		c.readErr = c.beforeRead()
	}
	for c.readErr == nil {
		n, err := c.conn.Read(p)
		if err == nil {
			c.received += n
			return n, nil
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			err = c.tick()
		}
		c.readErr = err
	}
	return 0, c.readErr
}

func (c *call) tick() error {
	left := time.Until(c.deadline)
	switch {
	case left <= 0:
		return failf(http.StatusGatewayTimeout, "no reply within the timeout of %s", seconds(c.timeout))
	case c.callerLeft():
		return errCallerLeft
	default:
		return c.conn.SetReadDeadline(time.Now().Add(min(left, checkInterval)))
	}
}

// closedBeforeRequest reports whether the replica closed the connection before the
// request reached it. A close acknowledges all that came before it, so if it
// acknowledged none of the request, the replica had seen none.
func (c *call) closedBeforeRequest(sent int) bool {
	if c.received > 0 || c.upload != nil || !errors.Is(c.readErr, io.EOF) {
		return false
	}
	unacknowledged, err := c.conn.Unacknowledged()
	return err == nil && unacknowledged >= sent
}
