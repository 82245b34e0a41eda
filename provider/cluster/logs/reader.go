package logs

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

const (
	readAhead = 16

	// A source that does not follow is given up after this much silence.
	stallTimeout = 5 * time.Second
	// A source that follows does not say where its backlog ends. Silence for
	// this long, before its first line and after any other, is taken as the end.
	// A wrong guess only puts lines out of order.
	firstLineWait = time.Second
	nextLineWait  = 250 * time.Millisecond
)

var errStalled = errors.New("its node did not answer in time")

// reader pulls one replica's lines, a few ahead of whoever takes them.
type reader struct {
	instance string
	// lines is closed when the read is over.
	lines chan orchestrators.LogLine
	// caughtUp is closed when a source that follows has fallen silent.
	caughtUp chan struct{}
	// retry, which may be read once lines is closed, takes up a read that broke.
	retry *orchestrators.LogQuery
	// forwarding belongs to the transfer.
	forwarding bool
}

// startReader reports a failure as a line, unless it is one more try after a failure.
func (t *transfer) startReader(ctx context.Context, query orchestrators.LogQuery, kept *report.LastOutput) *reader {
	r := &reader{instance: string(query.Source.Replica), lines: make(chan orchestrators.LogLine, readAhead), caughtUp: make(chan struct{})}
	again := t.readers[query.Source.Replica] != nil
	t.readers[query.Source.Replica] = r

	go func() {
		defer close(r.lines)
		var last *orchestrators.LogLine
		var err error
		if query.Source.Workload != "" {
			last, err = r.read(ctx, t.logs.source, query)
		}
		switch {
		case last == nil && !again && kept != nil && (query.Source.Ended || err == nil):
			for _, line := range keptLines(kept, query) {
				_ = r.send(ctx, line) // It fails only when nobody is listening.
			}
		case err != nil && !errors.Is(err, orchestrators.ErrNotFound) && ctx.Err() == nil:
			if last != nil {
				query.Tail, query.Since = 0, last.Time.Add(time.Nanosecond)
			}
			r.retry = &query
			if !again {
				_ = r.send(ctx, notice("cannot read this replica's logs: "+err.Error()))
			}
		}
	}()
	return r
}

// read returns the last line that it passed on, if any.
func (r *reader) read(ctx context.Context, source orchestrators.Logs, query orchestrators.LogQuery) (*orchestrators.LogLine, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	first, next, onSilence := stallTimeout, stallTimeout, func() { cancel(errStalled) }
	if query.Follow {
		first, next, onSilence = firstLineWait, nextLineWait, sync.OnceFunc(func() { close(r.caughtUp) })
	}
	silence := time.AfterFunc(first, onSilence)
	defer silence.Stop()

	var latest orchestrators.LogLine
	var last *orchestrators.LogLine
	err := source.ReadLogs(ctx, query, func(line orchestrators.LogLine) error {
		// Time spent waiting for a slow caller is not the source's silence.
		silence.Stop()
		defer silence.Reset(next)
		latest, last = line, &latest
		return r.send(ctx, line)
	})
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	return last, err
}

func (r *reader) send(ctx context.Context, line orchestrators.LogLine) error {
	select {
	case r.lines <- line:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// nextOfBacklog returns false when the read is over or has caught up.
func (r *reader) nextOfBacklog() (line orchestrators.LogLine, ok bool) {
	select {
	case line, ok = <-r.lines:
	case <-r.caughtUp:
		select {
		case line, ok = <-r.lines:
		default:
		}
	}
	return line, ok
}

func keptLines(kept *report.LastOutput, query orchestrators.LogQuery) []orchestrators.LogLine {
	if kept.Time.Before(query.Since) {
		return nil
	}
	var lines []orchestrators.LogLine
	for text := range strings.Lines(string(kept.Text)) {
		lines = append(lines, orchestrators.LogLine{Time: kept.Time, Text: strings.TrimSuffix(text, "\n")})
	}
	if query.Tail > 0 && len(lines) > query.Tail {
		return slices.Delete(lines, 0, len(lines)-query.Tail)
	}
	return lines
}
