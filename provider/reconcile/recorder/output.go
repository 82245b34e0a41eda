package recorder

import (
	"context"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/decide/events"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	// A crash loop has only some of its exits' lines read.
	linesEvery, linesBurst = 10 * time.Second, 6
	readTimeout            = 3 * time.Second
	// stopWait is the longest that a read holds up the stopping of a workload.
	stopWait, stopPoll = time.Second, 5 * time.Millisecond
)

// read is some output that a batch waits for.
type read struct {
	function *record.Function
	pending  *function
	// fetch returns what adds the output to the batch.
	fetch func(context.Context) func(*events.Batch)
}

func linesOf(f *record.Function, s events.Sighting, source orchestrators.Logs) *read {
	return &read{function: f, fetch: func(ctx context.Context) func(*events.Batch) {
		replica := orchestrators.LogSource{Workload: s.Workload, Replica: orchestrators.ReplicaID(s.Event.Replica)}
		lines := logs.LinesUpTo(ctx, source, replica, s.Event.At)
		return func(b *events.Batch) { b.SetLines(s, lines) }
	}}
}

// BeforeStop keeps the end of what a workload has printed, which a platform
// forgets with its replicas. It waits a moment for that, unless hurry says not to.
func (r *Recorder) BeforeStop(ctx context.Context, f *record.Function, w record.Workload, hurry func() bool) {
	var waitsFor *function
	r.edit(f, func(pending *function) {
		waitsFor = pending
		r.startRead(pending, &read{function: f, fetch: func(ctx context.Context) func(*events.Batch) {
			output := logs.Newest(ctx, r.logs, w.ID)
			return func(b *events.Batch) { b.Keep(w.Revision, output) }
		}})
	})
	ctx, cancel := context.WithTimeout(ctx, stopWait)
	defer cancel()
	for waitsFor != nil && r.isReading(waitsFor) && !hurry() && pace.Sleep(ctx, stopPoll) {
	}
}

func (r *Recorder) isReading(pending *function) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return pending.reading > 0
}

// startRead needs the lock.
func (r *Recorder) startRead(pending *function, job *read) {
	job.pending = pending
	pending.reading++
	r.reads.Add(job)
}

func (r *Recorder) read(ctx context.Context, job *read) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if r.readSlots.Acquire(ctx, 1) == nil {
		add := job.fetch(ctx)
		r.readSlots.Release(1)
		r.edit(job.function, func(pending *function) { add(pending.batch) })
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	job.pending.reading--
	r.changedFunctions.Added.Raise()
}
