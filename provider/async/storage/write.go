package storage

import (
	"cmp"
	"context"
	"crypto/rand"
	"strconv"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	// An atomic batch is synced to disk once, but costs about as much as minBatch single messages.
	minBatch      = 8
	maxBatch      = 500
	maxBatchBytes = 256 << 10
)

type write struct {
	ctx     context.Context
	message *nats.Msg
	done    chan error
}

// Put returns once the call is on disk, in the stream for its stage. After an error it may be there too.
func (s *Store) Put(ctx context.Context, c *Call) error {
	st, message, err := s.message(c)
	if err != nil {
		return err
	}
	w := &write{ctx: ctx, message: message, done: make(chan error, 1)}
	select {
	case st.writes <- w:
	case <-ctx.Done():
		return unavailable(ctx.Err())
	}
	select {
	case err := <-w.done:
		return unavailable(err)
	case <-s.closed:
		return unavailable(nats.ErrConnectionClosed)
	}
}

// PutOnce is Put, but does nothing if the name has been given in the last ten minutes.
func (s *Store) PutOnce(ctx context.Context, c *Call, name string) error {
	_, message, err := s.message(c)
	if err != nil {
		return err
	}
	_, err = s.js.PublishMsg(ctx, message, jetstream.WithMsgID(key(name)))
	return unavailable(err)
}

func (s *Store) message(c *Call) (*stream, *nats.Msg, error) {
	st := s.streamOf(c.Stage)
	data, err := encode(c)
	return st, &nats.Msg{Subject: st.subjectOf(c.Lane(), key(c.ID)), Data: data}, err
}

func (s *Store) streamOf(stage Stage) *stream {
	switch stage {
	case Done, Cancelled:
		return s.results
	case Failed:
		return s.failures
	}
	return s.work
}

// keepWriting sends together all that has come while it waited for the disk.
func (s *Store) keepWriting(st *stream) {
	for {
		var batch []*write
		select {
		case first := <-st.writes:
			batch = append(batch, first)
		case <-s.closed:
			return
		}
		for size := len(batch[0].message.Data); len(st.writes) > 0 && len(batch) < maxBatch && size < maxBatchBytes; {
			next := <-st.writes
			batch, size = append(batch, next), size+len(next.message.Data)
		}

		wanted := batch[:0]
		for _, w := range batch {
			if err := w.ctx.Err(); err != nil {
				w.done <- err
			} else {
				wanted = append(wanted, w)
			}
		}
		if len(wanted) >= minBatch && st.api().CachedInfo().Config.AllowAtomicPublish {
			s.writeBatch(wanted)
		} else {
			s.writeEach(wanted)
		}
		if len(wanted) > 1 && len(st.writes) < maxBatch/2 {
			time.Sleep(st.gather)
		}
	}
}

func (s *Store) writeBatch(batch []*write) {
	id := rand.Text()[:12]
	var err error
	for i, w := range batch {
		w.message.Header = nats.Header{"Nats-Batch-Id": {id}, "Nats-Batch-Sequence": {strconv.Itoa(i + 1)}}
		if i < len(batch)-1 {
			err = cmp.Or(err, s.conn.PublishMsg(w.message))
		} else if err == nil {
			w.message.Header.Set("Nats-Batch-Commit", "1")
			err = await(s.js.PublishMsgAsync(w.message))
		}
	}
	for _, w := range batch {
		w.done <- err
	}
}

func (s *Store) writeEach(batch []*write) {
	futures, errs := make([]jetstream.PubAckFuture, len(batch)), make([]error, len(batch))
	for i, w := range batch {
		futures[i], errs[i] = s.js.PublishMsgAsync(w.message)
	}
	for i, w := range batch {
		w.done <- await(futures[i], errs[i])
	}
}

// await ends within Timeout, and when the connection is lost.
func await(future jetstream.PubAckFuture, err error) error {
	if err != nil {
		return err
	}
	select {
	case <-future.Ok():
		return nil
	case err := <-future.Err():
		return err
	}
}
