// Package logs merges what a function's replicas print into one stream.
package logs

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// MaxStreams bounds the streams that follow, and apart from them those that do not.
	MaxStreams = 32
	// MaxSources bounds the replicas that one stream reads at a time.
	MaxSources = 64

	listTimeout = 5 * time.Second
	// readTimeout ends a stream that does not follow, however its sources behave.
	readTimeout = 5 * time.Minute
)

// Origin knows where a function's output is.
type Origin interface {
	// LogOrigin returns ErrNotFound for a revision that is not in the history. Zero asks for all.
	LogOrigin(ctx context.Context, id spec.ID, revision int) (Places, error)
}

// Places is where the output of a function, or of one of its revisions, is.
type Places struct {
	Owner orchestrators.Owner
	// Workloads are those that run the revision, if one was asked for.
	Workloads []orchestrators.WorkloadID
	// Kept is the last output of replicas that have been stopped.
	Kept []report.LastOutput
}

// Query selects a function's output.
type Query struct {
	Function spec.ID
	// Instance is a replica's ID, or the start of it. Empty selects all.
	Instance string
	// Revision, unless it is zero, selects the replicas of one.
	Revision int
	// Tail keeps the last lines of the merged output. Zero keeps all.
	Tail   int
	Since  time.Time
	Follow bool
}

// Line is one line from one replica.
type Line struct {
	Instance string
	orchestrators.LogLine
}

// Sink takes a stream. Its first error ends the stream.
type Sink interface {
	Write(Line) error
	// Flush is called whenever no more lines are ready.
	Flush() error
	// Ping is called every second while following. It fails once the caller has left.
	Ping() error
}

// Logs opens streams. It is safe for concurrent use.
type Logs struct {
	source orchestrators.Logs
	origin Origin
	logger hclog.Logger

	followers, readers chan struct{}
	open               context.Context
	close              context.CancelFunc
}

// New starts nothing.
func New(source orchestrators.Logs, origin Origin, logger hclog.Logger) *Logs {
	l := &Logs{source: source, origin: origin, logger: logger, followers: make(chan struct{}, MaxStreams), readers: make(chan struct{}, MaxStreams)}
	l.open, l.close = context.WithCancel(context.Background())
	return l
}

// Close ends every stream that follows, and refuses new ones. The others end by themselves.
func (l *Logs) Close() { l.close() }

// Stream is a query that has been accepted. It holds its place until Send returns.
type Stream struct {
	logs    *Logs
	query   Query
	first   listing
	release func()
}

// Open finds a function's replicas, so that a failure is known before a reply begins.
// Send must be called on the result.
func (l *Logs) Open(ctx context.Context, query Query) (*Stream, error) {
	places := l.readers
	if query.Follow {
		if l.open.Err() != nil {
			return nil, orchestrators.Errorf(orchestrators.ErrUnavailable, "the provider is shutting down: try again")
		}
		places = l.followers
	}
	select {
	case places <- struct{}{}:
	default:
		return nil, orchestrators.Errorf(orchestrators.ErrUnavailable, "%d log streams are open, which is the limit: close one and try again", MaxStreams)
	}
	s := &Stream{logs: l, query: query, release: func() { <-places }}

	var err error
	s.first, err = s.list(ctx)
	if err == nil && query.Instance != "" && !query.Follow && len(s.first.sources) == 0 {
		err = orchestrators.Errorf(orchestrators.ErrNotFound, "function %s has no logs from instance %.80q", query.Function, query.Instance)
	}
	if err != nil {
		s.release()
		return nil, err
	}
	return s, nil
}

// Send writes the output so far in the order of time, then follows if asked to.
func (s *Stream) Send(sink Sink) {
	defer s.release()
	ctx, cancel := s.lifetime()
	defer cancel()

	t := &transfer{Stream: s, sink: sink, readers: map[orchestrators.ReplicaID]*reader{}}
	err := t.sendBacklog(ctx)
	if err == nil && s.query.Follow {
		err = t.follow(ctx)
	}
	if err == nil {
		err = sink.Flush()
	}
	s.logs.logger.Debug("log stream ended", "function", s.query.Function, "error", err)
}

func (s *Stream) lifetime() (context.Context, context.CancelFunc) {
	if s.query.Follow {
		return context.WithCancel(s.logs.open)
	}
	return context.WithTimeout(context.Background(), readTimeout)
}

// transfer is the state of one Send. Only Send's goroutine touches it.
type transfer struct {
	*Stream
	sink Sink
	// readers holds each replica's latest reader. Those that were passed over have nil.
	readers map[orchestrators.ReplicaID]*reader
}

// listing is the replicas that a query selects, oldest first.
type listing struct {
	sources []orchestrators.LogSource
	kept    map[orchestrators.ReplicaID]*report.LastOutput
}

func (s *Stream) list(ctx context.Context) (listing, error) {
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	places, err := s.logs.origin.LogOrigin(ctx, s.query.Function, s.query.Revision)
	if err != nil {
		return listing{}, err
	}
	known, err := s.logs.source.LogSources(ctx, places.Owner)
	if err != nil {
		return listing{}, err
	}
	found := listing{kept: map[orchestrators.ReplicaID]*report.LastOutput{}}
	var forgotten []orchestrators.LogSource
	for _, output := range places.Kept {
		id := orchestrators.ReplicaID(output.Instance)
		if found.kept[id] == nil && !slices.ContainsFunc(known, func(source orchestrators.LogSource) bool { return source.Replica == id }) {
			// With no workload, it stands for a replica that the platform has forgotten.
			forgotten = append(forgotten, orchestrators.LogSource{Replica: id, Ended: true})
		}
		found.kept[id] = &output
	}
	for _, source := range slices.Concat(forgotten, known) {
		ofRevision := s.query.Revision == 0 || found.kept[source.Replica] != nil || slices.Contains(places.Workloads, source.Workload)
		if ofRevision && strings.HasPrefix(string(source.Replica), s.query.Instance) {
			found.sources = append(found.sources, source)
		}
	}
	return found, nil
}

// notice is a line from the provider about the stream itself.
func notice(text string) orchestrators.LogLine {
	return orchestrators.LogLine{Time: time.Now(), Text: "faas-caravan: " + text}
}
