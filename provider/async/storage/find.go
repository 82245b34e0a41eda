package storage

import (
	"cmp"
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Stored is a call's message. The methods that return one return nil if there is none.
type Stored struct {
	*Call
	Sequence uint64
}

// Latest returns the last step of the latest call with that ID. The parts of function that are empty mean any.
func (s *Store) Latest(ctx context.Context, function spec.ID, id string) (latest *Stored, err error) {
	// Calls move in this order, so none is missed.
	for _, st := range []*stream{s.work, s.results, s.failures} {
		found, err := s.last(ctx, st, function, id)
		if err != nil {
			return nil, err
		}
		if found != nil && (latest == nil || found.After(latest.Call)) {
			latest = found
		}
	}
	return latest, nil
}

// LastUnfinished returns the last message with that ID in any lane, which may be finished and not yet trimmed.
func (s *Store) LastUnfinished(ctx context.Context, function spec.ID, id string) (*Stored, error) {
	return s.last(ctx, s.work, function, id)
}

// LastFailed returns the last failed call with that ID.
func (s *Store) LastFailed(ctx context.Context, function spec.ID, id string) (*Stored, error) {
	return s.last(ctx, s.failures, function, id)
}

func (s *Store) last(ctx context.Context, st *stream, function spec.ID, id string) (*Stored, error) {
	return s.read(ctx, st, func() (*jetstream.RawStreamMsg, error) {
		return st.api().GetLastMsgForSubject(ctx, st.subjectOf(Lane{Function: function}.orAny(), key(id)))
	})
}

// Next returns a lane's first message after that sequence number. The stage
// may be an ended one, and the parts of the lane that are empty mean any.
func (s *Store) Next(ctx context.Context, lane Lane, after uint64) (*Stored, error) {
	st := s.streamOf(lane.Stage)
	return s.read(ctx, st, func() (*jetstream.RawStreamMsg, error) {
		return st.api().GetMsg(ctx, after+1, jetstream.WithGetMsgSubject(st.subjectOf(lane.orAny(), "*")))
	})
}

func (l Lane) orAny() Lane {
	function := spec.ID{Name: cmp.Or(l.Function.Name, "*"), Namespace: cmp.Or(l.Function.Namespace, "*")}
	return Lane{Function: function, Stage: cmp.Or(l.Stage, "*")}
}

func (s *Store) read(ctx context.Context, st *stream, get func() (*jetstream.RawStreamMsg, error)) (*Stored, error) {
	select {
	case s.reading <- struct{}{}:
		defer func() { <-s.reading }()
	case <-ctx.Done():
		return nil, unavailable(ctx.Err())
	}
	message, err := get()
	if errors.Is(err, jetstream.ErrMsgNotFound) {
		return nil, nil
	}
	if err != nil {
		return nil, unavailable(err)
	}
	lane, _ := st.laneOf(message.Subject)
	call, err := decode(lane, message.Data)
	if err != nil {
		call = &Call{Function: lane.Function, Stage: lane.Stage, Submitted: message.Time, Failure: err.Error()}
	}
	return &Stored{Call: call, Sequence: message.Sequence}, nil
}

// Remove deletes a message. If a provider has taken it, its place among those that may run is freed.
func (s *Store) Remove(ctx context.Context, stored *Stored) error {
	return remove(ctx, s.streamOf(stored.Stage).api(), stored.Sequence)
}

func isGone(ctx context.Context, stream jetstream.Stream, sequence uint64) bool {
	_, err := stream.GetMsg(ctx, sequence)
	return errors.Is(err, jetstream.ErrMsgNotFound)
}
