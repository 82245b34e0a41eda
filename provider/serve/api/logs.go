package api

import (
	"bufio"
	"context"
	"encoding/json"
	"net"
	"strconv"
	"strings"
	"time"

	faaslogs "github.com/openfaas/faas-provider/logs"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// slowCallerTimeout ends a stream whose caller has stopped reading. It replaces
// the server's deadline for a whole reply, which would cut a follower short.
const slowCallerTimeout = 30 * time.Second

func (a *API) readLogs(ctx context.Context, r *request) error {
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
	r.SetBodyStreamWriter(func(w *bufio.Writer) {
		stream.Send(&logSink{function: query.Function, conn: conn, allowed: allowed, out: w, encoder: newEncoder(w)})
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
	if text := r.query("since"); text != "" {
		// The + of a time zone arrives as a space unless it was escaped.
		if query.Since, err = time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(text, " ", "+"))); err != nil {
			return query, orchestrators.Invalid("since: %.80q is not a time like 2026-01-31T09:00:00Z", text)
		}
	}
	query.Follow, err = r.flag("follow")
	return query, err
}

// logSink writes one JSON object a line.
type logSink struct {
	function spec.ID
	conn     net.Conn
	// allowed turns false once the caller's token no longer counts.
	allowed  func() bool
	out      *bufio.Writer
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
	if err := s.out.WriteByte(' '); err != nil {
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
