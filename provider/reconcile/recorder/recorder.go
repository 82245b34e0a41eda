// Package recorder gathers each function's events in memory, and stores them in batches, away from any call's path.
package recorder

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"
	"golang.org/x/time/rate"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/decide/events"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

const parallelReads = 8

// Recorder is safe for concurrent use. Only Run writes to the orchestrator.
type Recorder struct {
	store  *store.Store
	logs   orchestrators.Logs
	logger hclog.Logger

	// changedFunctions gets the owners whose record, batch or history has changed.
	changedFunctions, changedHistories *pace.Set[string]
	reads                              *pace.Set[*read]
	readSlots                          *semaphore.Weighted

	mu        sync.Mutex
	functions map[orchestrators.Owner]*function
}

// function is what is waiting to be stored for one function. The recorder's lock guards it.
type function struct {
	uid string
	// record is the one that was last reviewed.
	record *record.Function
	// batch is being filled. sent has been handed to a write that is not known to have succeeded.
	batch, sent *events.Batch
	// change is what they add to the history, which they have since that time.
	change events.Change
	since  time.Time
	// reading counts the reads of output that the batch waits for.
	reading int
	// These bound the function's writes of each kind of change, and its reads of an exit's lines.
	news, routine, lines *rate.Limiter
}

// New starts nothing.
func New(records *store.Store, logs orchestrators.Logs, logger hclog.Logger) *Recorder {
	return &Recorder{
		store: records, logs: logs, logger: logger,
		changedFunctions: records.Functions.Subscribe(), changedHistories: records.Events.Subscribe(),
		reads: pace.NewSet[*read](), readSlots: semaphore.NewWeighted(parallelReads), functions: map[orchestrators.Owner]*function{},
	}
}

// Run stores the batches until ctx ends, and then what is left of them.
func (r *Recorder) Run(ctx context.Context) {
	var parts sync.WaitGroup
	parts.Go(func() {
		for name := range r.changedHistories.Each(ctx) {
			r.changedFunctions.Add(name)
		}
	})
	parts.Go(func() {
		for job := range r.reads.Each(ctx) {
			parts.Go(func() { r.read(ctx, job) })
		}
	})
	r.writeWhenDue(ctx)
	parts.Wait()
	r.writeAll(context.WithoutCancel(ctx))
}

// Add takes the events of a write that this provider made to f. It never blocks.
func (r *Recorder) Add(f *record.Function, list []report.Event) {
	if len(list) > 0 {
		r.edit(f, func(pending *function) { pending.batch.Add(list...) })
	}
}

// History returns what is stored of f's events, from memory. It must not be changed.
func (r *Recorder) History(f *record.Function) *record.Events {
	return r.store.Events.Cached(record.Handle(f.ID)).Value.Of(f)
}

// edit changes what is waiting for a live function, and has it looked at.
func (r *Recorder) edit(f *record.Function, change func(*function)) {
	owner := record.Owner(f.ID)
	r.mu.Lock()
	defer r.mu.Unlock()
	if current := r.store.Functions.Cached(string(owner)).Value; current.Live() && current.UID == f.UID {
		change(r.pending(owner, f.UID))
		r.changedFunctions.Add(string(owner))
	}
}

// pending drops what was waiting for an earlier function of the same name. The lock must be held.
func (r *Recorder) pending(owner orchestrators.Owner, uid string) *function {
	if known := r.functions[owner]; known == nil || known.uid != uid {
		r.functions[owner] = &function{
			uid: uid, batch: &events.Batch{},
			news: rate.NewLimiter(rate.Every(newsEvery), newsBurst), routine: rate.NewLimiter(rate.Every(routineEvery), routineBurst),
			lines: rate.NewLimiter(rate.Every(linesEvery), linesBurst),
		}
	}
	return r.functions[owner]
}
