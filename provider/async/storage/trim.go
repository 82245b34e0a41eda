package storage

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// A work-queue stream would remove each message as it is acknowledged, with a sync to disk for
// each. So the work stream is a plain one, and finished calls are removed from it in bulk.
const (
	// fewFinished is how many calls are cheaper to delete one by one than to purge.
	fewFinished = 32
	// purgeGap is the time between two purges for each call in the stream, which a purge looks at.
	purgeGap = 20 * time.Microsecond
	// stuckAfter is when calls that are finished stop waiting for an earlier one that still runs.
	stuckAfter = 10 * time.Second
	// maxUntrimmed bounds a Trimmer. A later purge removes what it forgets.
	maxUntrimmed = 50_000
)

// Finished is a message that its lane is done with.
type Finished struct {
	sequence   uint64
	stored, at time.Time
}

// Trimmer removes the messages that one provider has finished in one lane. It is for one goroutine.
type Trimmer struct {
	store    *Store
	lane     Lane
	finished []Finished
	purgedAt time.Time
}

// NewTrimmer returns one that has nothing to remove.
func (s *Store) NewTrimmer(lane Lane) *Trimmer { return &Trimmer{store: s, lane: lane} }

// Trim takes in more messages and removes those that are due, or at the last time all.
// What is left when ctx ends stays for the next time.
func (t *Trimmer) Trim(ctx context.Context, more []Finished, last bool) error {
	t.finished = append(t.finished, more...)
	if t.finished = t.finished[max(0, len(t.finished)-maxUntrimmed):]; len(t.finished) == 0 {
		return nil
	}
	work, err := t.store.js.Stream(ctx, t.store.work.config.Name)
	if err != nil {
		return unavailable(err)
	}
	// In a stream that was lost and made anew, the same numbers are other calls.
	info := work.CachedInfo()
	t.finished = slices.DeleteFunc(t.finished, func(f Finished) bool { return f.stored.Before(info.Created) })

	many := len(t.finished) > fewFinished
	if many {
		if !last && time.Since(t.purgedAt) < time.Duration(info.State.Msgs)*purgeGap {
			return nil
		}
		consumer, err := work.Consumer(ctx, t.lane.consumer())
		if err != nil {
			return unavailable(err)
		}
		state, _ := t.store.laneState(consumer.CachedInfo())
		t.purgedAt = time.Now()
		if err := t.store.Purge(ctx, state); err != nil {
			return err
		}
		t.finished = slices.DeleteFunc(t.finished, func(f Finished) bool { return f.sequence <= state.FinishedTo })
	}
	for len(t.finished) > 0 && (!many || last || time.Since(t.finished[0].at) > stuckAfter) {
		if err := remove(ctx, work, t.finished[0].sequence); err != nil {
			return err
		}
		t.finished = t.finished[1:]
	}
	return nil
}

// Purge removes the finished calls at the start of a lane, if there are any.
func (s *Store) Purge(ctx context.Context, lane LaneState) error {
	if lane.FinishedTo == 0 {
		return nil
	}
	first, err := s.Next(ctx, lane.Lane, 0)
	if first == nil || first.Sequence > lane.FinishedTo {
		return err
	}
	return unavailable(s.work.api().Purge(ctx,
		jetstream.WithPurgeSubject(s.work.subjectOf(lane.Lane, "*")), jetstream.WithPurgeSequence(lane.FinishedTo+1)))
}

// remove succeeds if the message is gone already.
func remove(ctx context.Context, stream jetstream.Stream, sequence uint64) error {
	err := stream.DeleteMsg(ctx, sequence)
	if err != nil && isGone(ctx, stream, sequence) {
		return nil
	}
	return unavailable(err)
}
