// Package schedule puts each scheduled function's runs in the queue.
//
// Every provider follows every schedule. At a tick each reads the shared state, one of them
// claims the run there, and whichever finds a claim submits it, under an ID that makes a repeat harmless.
package schedule

import (
	"context"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/sync/semaphore"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/decide/timetable"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// parallelSteps bounds the schedules that use the queue at once, since many tick in the same instant.
const parallelSteps = 64

// Queue is the part of async.Queue that schedules use.
type Queue interface {
	Problem() error
	SubmitOnce(ctx context.Context, s async.Submission) error
	Unfinished(ctx context.Context, function spec.ID, id string) (bool, error)
	Get(ctx context.Context, key string) (value []byte, version uint64, err error)
	Swap(ctx context.Context, key string, value []byte, version uint64) (uint64, error)
	Keys(ctx context.Context) ([]string, error)
	Delete(ctx context.Context, key string) error
}

// Config is the parts and settings that a Scheduler works with.
type Config struct {
	Functions *store.Table[record.Function]
	Queue     Queue
	// Wake keeps a function awake until that time.
	Wake func(owner orchestrators.Owner, until time.Time)
	// Off leaves schedules to a cron connector.
	Off    bool
	Logger hclog.Logger
}

// Scheduler runs one loop for each function that has a schedule. The others cost it nothing.
type Scheduler struct {
	Config
	changedRecords *pace.Set[string]
	added          *pace.Set[*job]
	stepSlots      *semaphore.Weighted

	// mu guards the map, and each job's facts.
	mu   sync.Mutex
	jobs map[orchestrators.Owner]*job
}

// job is one function that asks for a schedule, or has just stopped to.
type job struct {
	owner   orchestrators.Owner
	changed pace.Signal
	facts
}

type facts struct {
	// record is the one that plan and invalid were read from. With neither, the job is about to end.
	record  *record.Function
	plan    *timetable.Plan
	invalid error
	// since is when this provider first saw the plan's schedule in force.
	since time.Time
	// state is the shared state as it was last read or written.
	state timetable.State
	// blocker is why the last pass could not start a run or learn the state.
	blocker error
}

// New starts nothing. It comes before the store is loaded.
func New(config Config) *Scheduler {
	return &Scheduler{
		Config: config, changedRecords: config.Functions.Subscribe(), added: pace.NewSet[*job](),
		stepSlots: semaphore.NewWeighted(parallelSteps), jobs: map[orchestrators.Owner]*job{},
	}
}

// Run follows the functions' records until ctx ends.
func (s *Scheduler) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	loops.Go(func() {
		for name := range s.changedRecords.Each(ctx) {
			s.follow(orchestrators.Owner(name))
		}
	})
	loops.Go(func() { s.findLeftovers(ctx) })
	for j := range s.added.Each(ctx) {
		loops.Go(func() { s.run(ctx, j) })
	}
}

// follow takes in the store's copy of a function's record, and returns what is then known of its schedule.
func (s *Scheduler) follow(owner orchestrators.Owner) facts {
	s.mu.Lock()
	defer s.mu.Unlock()
	j, e := s.jobs[owner], s.Functions.Cached(string(owner))
	if j != nil && (e.Err != nil || sameRevision(j.record, e.Value)) {
		return j.facts
	}
	plan, invalid := timetable.PlanOf(e.Value)
	if j == nil && plan == nil && invalid == nil {
		return facts{}
	}
	j = s.job(owner)
	if plan != nil && (j.plan == nil || !plan.Continues(j.plan.Begin(j.state, j.since))) {
		j.since = time.Now()
	}
	j.record, j.plan, j.invalid = e.Value, plan, invalid
	j.changed.Raise()
	return j.facts
}

func sameRevision(a, b *record.Function) bool {
	if !a.Live() || !b.Live() {
		return a.Live() == b.Live()
	}
	return a.UID == b.UID && a.InForce().Number == b.InForce().Number
}

// job returns the owner's job, made if need be. The caller holds mu.
func (s *Scheduler) job(owner orchestrators.Owner) *job {
	if s.jobs[owner] == nil {
		s.jobs[owner] = &job{owner: owner, changed: pace.NewSignal()}
		s.added.Add(s.jobs[owner])
	}
	return s.jobs[owner]
}

// findLeftovers gives a job to each stored state, so that one whose function went while the queue was away is removed.
func (s *Scheduler) findLeftovers(ctx context.Context) {
	for !s.idle() {
		keys, err := s.Queue.Keys(ctx)
		for _, key := range keys {
			if owner, ours := strings.CutPrefix(key, keyPrefix); ours {
				s.mu.Lock()
				s.job(orchestrators.Owner(owner))
				s.mu.Unlock()
			}
		}
		if err == nil || !pace.Sleep(ctx, time.Minute) {
			return
		}
	}
}
