package api

import (
	"bufio"
	"context"
	"encoding/json"
	"io"
	"net"
	"strconv"
	"time"

	faaslogs "github.com/openfaas/faas-provider/logs"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// slowCallerTimeout ends a stream whose caller has stopped reading. It replaces
// the server's deadline for a whole reply, which would cut a follower short.
const slowCallerTimeout = 30 * time.Second

// LogLine is one line of /system/logs.
type LogLine struct {
	faaslogs.Message
	// Error is set on the one line that stands for a refusal, through the gateway.
	Error string `json:"error,omitempty"`
}

func (a *API) readLogs(ctx context.Context, r *request) error {
	err := a.streamLogs(ctx, r)
	if !a.throughGateway(r) || statusOf(err) != fasthttp.StatusNotFound {
		return err
	}
	// The gateway would turn this into a 501 without its text, which reads as "logs are not supported".
	notice := faaslogs.Message{Name: r.query("name"), Timestamp: time.Now(), Text: "faas-caravan: " + err.Error()}
	return r.reply(fasthttp.StatusOK, LogLine{Message: notice, Error: err.Error()})
}

func (a *API) throughGateway(r *request) bool {
	return !a.config.Standalone && len(r.Request.Header.Peek(fasthttp.HeaderXForwardedHost)) > 0
}

func (a *API) streamLogs(ctx context.Context, r *request) error {
	query, err := logQuery(r)
	if err != nil {
		return err
	}
	stream, err := a.config.Logs.Open(ctx, query)
	if err != nil {
		return err
	}
	conn, allowed := r.Conn(), a.config.Guard.Lasting(r.RequestCtx, r.caller)
	r.SetContentType("application/x-ndjson")
	// The connection's deadline is changed, so it is not used again.
	r.SetConnectionClose()
	r.Response.ImmediateHeaderFlush = true
	paced := a.throughGateway(r)
	r.SetBodyStreamWriter(func(w *bufio.Writer) {
		var out flushWriter = w
		if paced {
			inPieces := newPieces(w)
			defer inPieces.finish()
			out = inPieces
		}
		stream.Send(&logSink{function: query.Function, conn: conn, allowed: allowed, out: out, encoder: newEncoder(out)})
	})
	return nil
}

func logQuery(r *request) (query logs.Query, err error) {
	if query.Function, err = r.functionID(r.query("name"), ""); err != nil {
		return query, err
	}
	query.Instance = r.query("instance")
	if text := r.query("tail"); text != "" {
		if query.Tail, err = strconv.Atoi(text); err != nil {
			return query, orchestrators.Invalid("tail: %.80q is not a whole number of lines", text)
		}
		query.Tail = max(query.Tail, 0)
	}
	if text := r.query("revision"); text != "" {
		if query.Revision, err = strconv.Atoi(text); err != nil || query.Revision < 1 {
			return query, orchestrators.Invalid("revision: %.80q is not a number from the rollout history", text)
		}
	}
	if query.Since, err = r.since(); err != nil {
		return query, err
	}
	query.Follow, err = r.flag("follow")
	return query, err
}

type flushWriter interface {
	io.Writer
	Flush() error
}

// logSink writes one JSON object a line.
type logSink struct {
	function spec.ID
	conn     net.Conn
	// allowed turns false once the caller's token no longer counts.
	allowed  func() bool
	out      flushWriter
	encoder  *json.Encoder
	extended time.Time
}

func (s *logSink) Write(line logs.Line) error {
	if err := s.extendDeadline(); err != nil {
		return err
	}
	return s.encoder.Encode(faaslogs.Message{
		Name: s.function.Name, Namespace: s.function.Namespace, Instance: line.Instance, Timestamp: line.Time, Text: line.Text,
	})
}

func (s *logSink) Flush() error {
	if err := s.extendDeadline(); err != nil {
		return err
	}
	return s.out.Flush()
}

// Ping writes a space, which a JSON reader skips. Only a write shows that the caller has gone.
func (s *logSink) Ping() error {
	if _, err := io.WriteString(s.out, " "); err != nil {
		return err
	}
	return s.Flush()
}

func (s *logSink) extendDeadline() error {
	if time.Since(s.extended) < time.Second {
		return nil
	}
	if !s.allowed() {
		return token.WrongToken
	}
	s.extended = time.Now()
	return s.conn.SetWriteDeadline(s.extended.Add(slowCallerTimeout))
}
