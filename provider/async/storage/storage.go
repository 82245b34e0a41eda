// Package storage keeps async calls in JetStream.
//
// A call is one message. Each step of its life stores a new message and acknowledges
// the last. Unfinished calls are in the work stream, in one Lane for each function and
// Stage. Ended ones are in the streams of results and of failures, until they are too old.
package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-version"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// Timeout bounds each wait for the queue.
	Timeout = 5 * time.Second
	// overhead is a message beside its one large body: two headers, a short reply and the attempts.
	overhead = 256 << 10
	// repeatWindow is how long PutOnce knows a name.
	repeatWindow = 10 * time.Minute
	maxLanes     = 100_000
	maxFailures  = 100_000
	// MinCallSize is the least that a call counts toward MaxBytes, since each takes about 250 bytes of the queue's memory.
	MinCallSize = 640
)

// Config says where calls are kept, and for how long.
type Config struct {
	URL string
	// Token is sent unless URL has credentials of its own.
	Token string
	// Installation keeps apart those that share a NATS.
	Installation string
	Replicas     int
	// MaxBytes bounds the failures. The results get a quarter of it.
	MaxBytes                  int64
	KeepResults, KeepFailures time.Duration
	Logger                    hclog.Logger
}

// Store is a connection to the queue. It reconnects by itself, and fails at once meanwhile.
type Store struct {
	config Config
	conn   *nats.Conn
	js     jetstream.JetStream
	// prefix starts every subject.
	prefix string

	work, results, failures *stream
	values                  atomic.Pointer[jetstream.KeyValue]
	settingsTaken           bool // only Prepare uses it
	// reading admits one read of a whole message, which may be large.
	reading chan struct{}
	writers sync.WaitGroup
	closed  chan struct{}
}

type stream struct {
	config jetstream.StreamConfig
	// subject starts each of the stream's subjects.
	subject string
	writes  chan *write
	// gather is the pause between two batches, which makes them fewer and larger.
	gather time.Duration
	// handle is nil until Prepare has succeeded.
	handle atomic.Pointer[jetstream.Stream]
}

func (s *stream) api() jetstream.Stream { return *s.handle.Load() }

// Connect succeeds also while the queue is away. changed is called when the connection
// is made or lost. Prepare must succeed before calls are read or written.
func Connect(config Config, changed func()) (*Store, error) {
	onChange := func(*nats.Conn) { changed() }
	options := []nats.Option{
		nats.Name("faas-caravan " + config.Installation),
		nats.RetryOnFailedConnect(true), nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(), nats.ReconnectWait(200 * time.Millisecond),
		nats.ReconnectBufSize(-1), nats.PingInterval(Timeout), nats.FlusherTimeout(Timeout),
		nats.ConnectHandler(onChange), nats.ReconnectHandler(onChange), nats.DisconnectErrHandler(func(*nats.Conn, error) { changed() }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			config.Logger.Debug("the queue's connection", "error", err)
		}),
	}
	if !strings.Contains(config.URL, "@") {
		options = append(options, nats.Token(config.Token))
	}
	conn, err := nats.Connect(config.URL, options...)
	if malformed, ok := errors.AsType[*url.Error](err); ok {
		err = malformed.Err // without the URL, which may hold a password
	}
	if err != nil {
		return nil, unavailable(err)
	}
	js, err := jetstream.New(conn, jetstream.WithPublishAsyncTimeout(Timeout), jetstream.WithDefaultTimeout(Timeout))
	if err != nil {
		conn.Close()
		return nil, unavailable(err)
	}
	s := &Store{
		config: config, conn: conn, js: js, prefix: "faas-caravan." + config.Installation + ".",
		reading: make(chan struct{}, 1), closed: make(chan struct{}),
	}
	// The work stream has no limit, which would keep calls from moving on. Submissions are refused instead.
	s.work = s.newStream("work", time.Millisecond, jetstream.StreamConfig{MaxConsumers: maxLanes, Duplicates: repeatWindow})
	s.results = s.newStream("results", 25*time.Millisecond, jetstream.StreamConfig{
		MaxAge: config.KeepResults, MaxBytes: config.MaxBytes / 4, MaxMsgs: config.MaxBytes / 4 / MinCallSize,
	})
	s.failures = s.newStream("failures", time.Millisecond, jetstream.StreamConfig{MaxAge: config.KeepFailures, MaxBytes: config.MaxBytes, MaxMsgs: maxFailures})
	return s, nil
}

func (s *Store) newStream(kind string, gather time.Duration, config jetstream.StreamConfig) *stream {
	st := &stream{config: config, gather: gather, subject: s.prefix + kind + ".", writes: make(chan *write, maxBatch)}
	st.config.Name, st.config.Subjects, st.config.Replicas = s.name(kind), []string{st.subject + ">"}, s.config.Replicas
	s.writers.Go(func() { s.keepWriting(st) })
	return st
}

func (s *Store) name(kind string) string { return "faas-caravan_" + s.config.Installation + "_" + kind }

// Close sends what is buffered, and ends the connection.
func (s *Store) Close() {
	close(s.closed)
	s.writers.Wait()
	s.conn.Close()
}

// Connected returns why there is no connection, or nil.
func (s *Store) Connected() error {
	switch {
	case s.conn.IsConnected():
		return nil
	case errors.Is(s.conn.LastError(), nats.ErrAuthorization):
		return unavailable(errors.New("it refuses the credential: give it the provider's basic-auth files, or put its login in queue_url"))
	}
	return unavailable(errors.New("nothing answers at queue_url"))
}

// Reconnects counts how often the connection has been made anew.
func (s *Store) Reconnects() uint64 { return s.conn.Stats().Reconnects }

// MaxBody is the largest body that the server's max_payload has room for.
func (s *Store) MaxBody() int { return int(s.conn.MaxPayload()) - overhead }

var firstWithBatches = version.Must(version.NewVersion("2.12"))

// Prepare makes the streams that are missing, and gives the others the settings. If that is
// refused, it succeeds and returns why as stale. Once the settings have been taken it leaves
// them alone, so a provider that is about to be replaced does not undo its successor's.
func (s *Store) Prepare(ctx context.Context) (stale, err error) {
	if s.MaxBody() < overhead {
		return nil, unavailable(fmt.Errorf("its max_payload is under %d KiB: raise it", 2*overhead>>10))
	}
	server, err := version.NewVersion(s.conn.ConnectedServerVersion())
	batches := err == nil && server.GreaterThanOrEqual(firstWithBatches)
	for _, st := range []*stream{s.work, s.results, s.failures} {
		config := st.config
		config.AllowAtomicPublish = batches
		handle, refused, err := prepare(s.settingsTaken,
			func() (jetstream.Stream, error) { return s.js.Stream(ctx, config.Name) },
			func() (jetstream.Stream, error) { return s.js.CreateOrUpdateStream(ctx, config) })
		if stale = cmp.Or(stale, refused); err != nil {
			return nil, err
		}
		st.handle.Store(&handle)
	}
	bucket := jetstream.KeyValueConfig{Bucket: s.name("values"), Replicas: s.config.Replicas}
	values, refused, err := prepare(s.settingsTaken,
		func() (jetstream.KeyValue, error) { return s.js.KeyValue(ctx, bucket.Bucket) },
		func() (jetstream.KeyValue, error) { return s.js.CreateOrUpdateKeyValue(ctx, bucket) })
	if stale = cmp.Or(stale, refused); err != nil {
		return nil, err
	}
	s.values.Store(&values)
	s.settingsTaken = stale == nil
	return stale, nil
}

func prepare[T any](leaveAlone bool, find, put func() (T, error)) (handle T, refused, err error) {
	if leaveAlone {
		handle, err = find()
		if !errors.Is(err, jetstream.ErrStreamNotFound) && !errors.Is(err, jetstream.ErrBucketNotFound) {
			return handle, nil, unavailable(err)
		}
	}
	if handle, refused = put(); refused != nil {
		if handle, err = find(); err != nil {
			return handle, nil, unavailable(refused)
		}
	}
	return handle, refused, nil
}

// unavailable classifies an error of NATS, or returns nil.
func unavailable(err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return orchestrators.Errorf(orchestrators.ErrUnavailable, "the queue cannot be used: it did not answer in time")
	}
	return orchestrators.Errorf(orchestrators.ErrUnavailable, "the queue cannot be used: %w", err)
}
