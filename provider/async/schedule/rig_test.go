package schedule

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/async"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var errAway = errors.New("the queue is away")

// fakeQueue's runs each take runTime. Of its requests, one in lossOdds is lost, and as many answers.
type fakeQueue struct {
	mu       sync.Mutex
	problem  error
	runTime  time.Duration
	lossOdds int
	random   *rand.Rand
	requests int
	values   map[string]value
	runs     []run
}

type value struct {
	data    []byte
	version uint64
}

type run struct {
	async.Submission
	due, at time.Time
}

func (q *fakeQueue) set(change func()) {
	q.mu.Lock()
	defer q.mu.Unlock()
	change()
}

func (q *fakeQueue) request(ctx context.Context, work func() error) (err error) {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var delay time.Duration
	q.set(func() { delay = time.Duration(1+q.random.IntN(5000)) * time.Microsecond })
	time.Sleep(delay)
	lost := func() bool { return q.problem != nil || q.lossOdds > 0 && q.random.IntN(q.lossOdds) == 0 }
	q.set(func() {
		if q.requests++; lost() {
			err = errAway
		} else if err = work(); lost() {
			err = errAway
		}
	})
	return err
}

func (q *fakeQueue) Problem() (err error) {
	q.set(func() { err = q.problem })
	return err
}

func (q *fakeQueue) SubmitOnce(ctx context.Context, s async.Submission) error {
	return q.request(ctx, func() error {
		if !slices.ContainsFunc(q.runs, func(r run) bool { return r.ID == s.ID }) {
			_, due, _ := strings.Cut(s.Header, "X-Scheduled-Time: ")
			q.runs = append(q.runs, run{s, must.Value(time.Parse(time.RFC3339, strings.TrimSpace(due))), time.Now()})
		}
		return nil
	})
}

func (q *fakeQueue) Unfinished(ctx context.Context, _ spec.ID, id string) (going bool, err error) {
	err = q.request(ctx, func() error {
		going = slices.ContainsFunc(q.runs, func(r run) bool { return r.ID == id && time.Since(r.at) < q.runTime })
		return nil
	})
	return going, err
}

func (q *fakeQueue) Get(ctx context.Context, key string) ([]byte, uint64, error) {
	var v value
	err := q.request(ctx, func() error { v = q.values[key]; return nil })
	return v.data, v.version, err
}

func (q *fakeQueue) Swap(ctx context.Context, key string, data []byte, version uint64) (uint64, error) {
	err := q.request(ctx, func() error {
		if q.values[key].version != version {
			return orchestrators.ErrConflict
		}
		version = uint64(q.requests)
		q.values[key] = value{data, version}
		return nil
	})
	return version, err
}

func (q *fakeQueue) Keys(ctx context.Context) (keys []string, err error) {
	err = q.request(ctx, func() error { keys = slices.Collect(maps.Keys(q.values)); return nil })
	return keys, err
}

func (q *fakeQueue) Delete(ctx context.Context, key string) error {
	return q.request(ctx, func() error { delete(q.values, key); return nil })
}

// rig is providers' schedulers on the fake clock, which starts at midnight.
type rig struct {
	*testing.T
	queue   *fakeQueue
	cluster *memory.Cluster
	began   time.Time
	off     bool
	wakes   []time.Time
}

type provider struct {
	*Scheduler
	store *store.Store
	kill  func()
}

func inRig(t *testing.T, seed uint64, test func(*rig)) {
	synctest.Test(t, func(t *testing.T) {
		queue := &fakeQueue{values: map[string]value{}, random: rand.New(rand.NewPCG(seed, 0))}
		test(&rig{T: t, queue: queue, cluster: memory.NewCluster(memory.Config{}), began: time.Now()})
	})
}

// start returns a provider that learns of another's writes only when it reads.
func (r *rig) start() *provider {
	p := &provider{store: store.New(r.cluster.Driver("test"), "self", hclog.NewNullLogger())}
	p.Scheduler = New(Config{
		Functions: p.store.Functions, Queue: r.queue, Off: r.off, Logger: hclog.NewNullLogger(),
		Wake: func(orchestrators.Owner, time.Time) { r.queue.set(func() { r.wakes = append(r.wakes, time.Now()) }) },
	})
	must.OK(r, p.store.Load(r.Context()))
	ctx, cancel := context.WithCancel(r.Context())
	var running sync.WaitGroup
	running.Go(func() { p.Run(ctx) })
	p.kill = func() { cancel(); running.Wait() }
	r.Cleanup(p.kill)
	return p
}

func named(name string) spec.ID { return spec.ID{Name: name, Namespace: spec.DefaultNamespace} }

var fn = record.Owner(named("fn"))

// deploy stores a revision that serves at once. Annotations are written "name=value".
func (r *rig) deploy(p *provider, name, schedule string, annotations ...string) {
	sent := map[string]string{}
	if schedule != "" {
		sent["topic"], sent["schedule"] = spec.CronTopic, schedule
	}
	for _, annotation := range annotations {
		key, value, _ := strings.Cut(annotation, "=")
		sent[key] = value
	}
	must.OK(r, p.Functions.Update(r.Context(), record.Handle(named(name)), func(f *record.Function) (*record.Function, error) {
		if f == nil {
			f = &record.Function{ID: named(name), UID: name + time.Now().String()}
		}
		f = f.Clone()
		f.Accept(record.Revision{Spec: &spec.Spec{Sent: spec.Sent{Annotations: sent}}, Proven: true}, time.Now())
		return f, nil
	}))
}

func (r *rig) remove(p *provider) {
	must.OK(r, p.Functions.Update(r.Context(), string(fn), func(*record.Function) (*record.Function, error) { return nil, nil }))
}

// until sleeps to that time of the day.
func (r *rig) until(offset string) {
	time.Sleep(time.Until(r.began.Add(must.Value(time.ParseDuration(offset)))))
	synctest.Wait()
}

// wantRuns takes each run's tick, and after "@" the minute of its submission if that is another.
func (r *rig) wantRuns(want string) {
	r.Helper()
	var got []string
	r.queue.set(func() {
		for _, run := range r.queue.runs {
			due, at := run.due.UTC().Format("15:04"), run.at.UTC().Format("15:04")
			got = append(got, strings.TrimSuffix(due+"@"+at, "@"+due))
		}
	})
	if got := strings.Join(got, " "); got != want {
		r.Errorf("got runs %q, want %q", got, want)
	}
}
