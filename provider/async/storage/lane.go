package storage

import (
	"context"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// Lease is how long a call that is not renewed stays with the provider that took it.
	Lease = 15 * time.Second
	// laneExpiry is when the server removes the consumer of a lane that nobody reads. Its calls stay.
	laneExpiry = time.Minute
)

// Lane is one function's calls in one stage, in the order in which they came. All providers read it through one consumer.
type Lane struct {
	Function spec.ID
	Stage    Stage
}

// anyLane matches every lane. Its parts may be replaced.
var anyLane = Lane{Function: spec.ID{Name: "*", Namespace: "*"}, Stage: "*"}

func (st *stream) subjectOf(lane Lane, key string) string {
	return st.subject + lane.Function.Namespace + "." + lane.Function.Name + "." + string(lane.Stage) + "." + key
}

func (st *stream) laneOf(subject string) (Lane, bool) {
	parts := strings.Split(strings.TrimPrefix(subject, st.subject), ".")
	if len(parts) != 4 {
		return Lane{}, false
	}
	return Lane{Function: spec.ID{Namespace: parts[0], Name: parts[1]}, Stage: Stage(parts[2])}, true
}

func (l Lane) consumer() string {
	return l.Function.Namespace + "=" + l.Function.Name + "=" + string(l.Stage)
}

// Open gives a lane its consumer, which hands out at most that many calls at a time to all providers together.
func (s *Store) Open(ctx context.Context, lane Lane, concurrency int) error {
	_, err := s.js.CreateOrUpdateConsumer(ctx, s.work.config.Name, jetstream.ConsumerConfig{
		Durable: lane.consumer(), FilterSubject: s.work.subjectOf(lane, "*"),
		AckPolicy: jetstream.AckExplicitPolicy, AckWait: Lease, MaxAckPending: concurrency, InactiveThreshold: laneExpiry,
	})
	return unavailable(err)
}

// LaneState is how far a lane has been read.
type LaneState struct {
	Lane
	// Untaken calls have not been handed out. Taken ones have, and are not finished.
	Untaken, Taken int
	// Every call up to the sequence number FinishedTo is finished, and up to TakenTo has been handed out.
	FinishedTo, TakenTo uint64
}

// Unfinished counts the lane's calls.
func (l LaneState) Unfinished() int { return l.Untaken + l.Taken }

func (s *Store) laneState(info *jetstream.ConsumerInfo) (LaneState, bool) {
	lane, ok := s.work.laneOf(info.Config.FilterSubject)
	return LaneState{
		Lane: lane, Untaken: int(info.NumPending), Taken: info.NumAckPending, FinishedTo: info.AckFloor.Stream, TakenTo: info.Delivered.Stream,
	}, ok && info.Name == lane.consumer()
}

// State is the size of the streams, and the lanes that have a consumer.
type State struct {
	// Calls and Bytes count the work stream, with the finished calls that are yet to be trimmed.
	Calls    int
	Bytes    int64
	Replicas int
	Lanes    []LaneState
	// Failures changes whenever the failed calls do.
	Failures struct{ Count, Last uint64 }
}

// State asks the server.
func (s *Store) State(ctx context.Context) (State, error) {
	work, err := s.js.Stream(ctx, s.work.config.Name)
	if err != nil {
		return State{}, unavailable(err)
	}
	failures, err := s.js.Stream(ctx, s.failures.config.Name)
	if err != nil {
		return State{}, unavailable(err)
	}
	info := work.CachedInfo()
	state := State{Calls: int(info.State.Msgs), Bytes: int64(max(info.State.Bytes, info.State.Msgs*MinCallSize)), Replicas: info.Config.Replicas}
	state.Failures.Count, state.Failures.Last = failures.CachedInfo().State.Msgs, failures.CachedInfo().State.LastSeq
	if info.State.Consumers == 0 {
		return state, nil
	}
	consumers := work.ListConsumers(ctx)
	for info := range consumers.Info() {
		if lane, ok := s.laneState(info); ok {
			state.Lanes = append(state.Lanes, lane)
		}
	}
	return state, unavailable(consumers.Err())
}

// FailedCounts counts each function's failed calls. It reads the subject of every one.
func (s *Store) FailedCounts(ctx context.Context) (map[spec.ID]int, error) {
	// Info changes the handle that it is asked through.
	failures, err := s.js.Stream(ctx, s.failures.config.Name)
	if err != nil {
		return nil, unavailable(err)
	}
	info, err := failures.Info(ctx, jetstream.WithSubjectFilter(s.failures.subjectOf(anyLane, "*")))
	if err != nil {
		return nil, unavailable(err)
	}
	counts := map[spec.ID]int{}
	for subject, count := range info.State.Subjects {
		lane, _ := s.failures.laneOf(subject)
		counts[lane.Function] += int(count)
	}
	return counts, nil
}
