package track

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// Function is one function's record, workloads, probes and pool. Each change to them ends in reroute.
type Function struct {
	Owner orchestrators.Owner
	// Changed is raised whenever its loop may have something to do.
	Changed pace.Signal

	tracker *Tracker

	mu        sync.Mutex
	forgotten bool
	facts     view.Facts
	// version is the record's, which was taken in at recordAt.
	version  orchestrators.Version
	recordAt time.Time
	// The workloads were read at readAt in the tracker's sequence, and are fresh if that is after staleAt.
	readAt, staleAt uint64
	probed          map[orchestrators.ReplicaID]*probedReplica
	// senders is how many providers divide each replica's max_inflight.
	senders int
	pool    *proxy.Pool
	// earlierCalls were made to a deleted function of the same name.
	earlierCalls uint64
	// expectedUntil is the end of the wait for a scheduled call.
	expectedUntil time.Time
	// view follows from the above.
	view *view.View
}

// Snapshot is a function at one moment. Nothing in it may be changed.
type Snapshot struct {
	*view.View
	Version  orchestrators.Version
	RecordAt time.Time
	// Fresh says that the workloads were read after the record, and after the last write to them.
	Fresh bool
	Load  proxy.Load
	// CallExpected says that a scheduled call is about to come.
	CallExpected bool
}

func newFunction(t *Tracker, owner orchestrators.Owner) *Function {
	facts := view.Facts{RestartsUnhealthy: t.config.Cluster.RestartsUnhealthy}
	return &Function{
		Owner: owner, Changed: pace.NewSignal(), tracker: t, senders: 1, facts: facts, view: view.Of(facts),
		probed: map[orchestrators.ReplicaID]*probedReplica{},
	}
}

// takeRecord takes in the store's copy of the record.
func (f *Function) takeRecord() {
	e := f.tracker.config.Store.Functions.Cached(string(f.Owner))
	if e.Version == f.version {
		return
	}
	f.version, f.recordAt, f.staleAt = e.Version, time.Now(), f.tracker.sequence.Add(1)
	previous := f.facts.Record
	if f.facts.RecordErr = e.Err; e.Err == nil {
		f.facts.Record = e.Value
	}
	switch current := f.facts.Record; {
	case current == nil && f.pool != nil:
		f.pool.Close()
		f.pool, f.earlierCalls = nil, 0
	case current != nil && f.pool == nil:
		f.pool = f.tracker.config.Proxy.Open(current.ID, proxy.Events{Demand: f.Changed.Raise, Drained: f.Changed.Raise, Judged: f.takeEjections, DialFailed: f.recheck})
	case current != nil && current.UID != previous.UID:
		f.earlierCalls = f.pool.Load().Calls
		f.pool.ForgetOutcomes()
	}
	f.reroute()
}

func (f *Function) takeWorkloads(readAt uint64, workloads []orchestrators.Workload) {
	if readAt < f.readAt {
		return
	}
	f.readAt = readAt
	slices.SortFunc(workloads, func(a, b orchestrators.Workload) int { return cmp.Compare(a.ID, b.ID) })
	if !reflect.DeepEqual(workloads, f.facts.Workloads) {
		f.facts.Workloads = workloads
		f.reroute()
	}
}

// reroute derives the view, gives the pool its route, and wakes the loop.
func (f *Function) reroute() {
	f.facts.Now, f.facts.Verdicts = time.Now(), f.followReplicas()
	f.view = view.Of(f.facts)
	if f.pool != nil {
		f.pool.Set(f.route())
		// The pool ejects replicas, and takes them back when a route leaves too few others.
		if ejections := f.pool.Ejections(); !maps.Equal(ejections, f.facts.Ejections) {
			f.facts.Ejections = ejections
			f.view = view.Of(f.facts)
		}
	}
	f.Changed.Raise()
}

// takeEjections is called by the pool, which holds no lock of ours.
func (f *Function) takeEjections() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.reroute()
}

func (f *Function) route() proxy.Route {
	route := proxy.Route{Deleted: !f.view.Record.Live(), Cause: f.view.Cause.Kind}
	if route.Deleted {
		return route
	}
	route.Private = f.view.Record.Private()
	if rules, onTrial := rollout.TrialRules(f.view.Record, f.view.Observed); onTrial {
		route.Trial = &proxy.Trial{New: f.view.Record.Target, Stage: f.view.Record.Rollout.Trial.Stage, Old: f.view.Record.Serving, Rules: rules}
	}
	replicas := slices.Concat(f.view.Available, f.view.Ejected)
	for i, replica := range replicas {
		route.Endpoints = append(route.Endpoints, proxy.Endpoint{ID: replica.ID, Addr: replica.Addr, Workload: replica.Workload, Revision: replica.Revision.Number})
		if i > 0 && replica.Revision == replicas[i-1].Revision {
			continue
		}
		// While two revisions serve, calls get the longer time and the tighter bound.
		watchdog := replica.Revision.Watchdog()
		route.Timeout = max(route.Timeout, watchdog.WriteTimeout)
		if watchdog.MaxInflight > 0 {
			share := scaling.InflightShare(watchdog.MaxInflight, f.senders)
			route.MaxInflight = min(share, cmp.Or(route.MaxInflight, share))
		}
	}
	return route
}

// Invalidate says that the workloads have been written to since they were read.
func (f *Function) Invalidate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.staleAt = f.tracker.sequence.Add(1)
}

// ShareWith sets how many other providers are sending calls to the function.
func (f *Function) ShareWith(others int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.senders != others+1 {
		f.senders = others + 1
		f.reroute()
	}
}

// SetBlocker says why the function's loop cannot go on, or with the zero value that it can.
func (f *Function) SetBlocker(blocker rollout.Reason) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.facts.Blocker != blocker {
		f.facts.Blocker = blocker
		f.reroute()
	}
}

// Snapshot returns the function as it is now.
func (f *Function) Snapshot() Snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := Snapshot{View: f.view, Version: f.version, RecordAt: f.recordAt, Fresh: f.readAt > f.staleAt, CallExpected: time.Now().Before(f.expectedUntil)}
	if f.pool != nil {
		s.Load = f.pool.Load()
	}
	return s
}

// Status returns a live function's status and the view that it follows from, which is otherwise nil.
func (f *Function) Status() (report.Function, *view.View) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.view.Record.Live() {
		return report.Function{}, nil
	}
	status, load := f.view.Status(), f.pool.Load()
	status.Invocations, status.InFlight, status.Held = load.Calls-f.earlierCalls, load.InFlight, load.Held
	return status, f.view
}

// Outcomes returns how this provider's calls to the function have gone.
func (f *Function) Outcomes() peers.Outcomes {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.pool == nil {
		return peers.Outcomes{}
	}
	outcomes := peers.Outcomes{Recent: f.pool.RecentCalls()}
	if trial, evidence := f.pool.Evidence(); trial != nil {
		outcomes.Trial = &peers.Trial{Workload: trial.New, Stage: trial.Stage, Evidence: evidence}
	}
	return outcomes
}

// Replicas describes each replica of a live function.
func (f *Function) Replicas() []report.Replica {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.view.Record.Live() {
		return nil
	}
	replicas := f.view.Replicas(f.tracker.config.Store.Events.Cached(string(f.Owner)).Value.Of(f.view.Record))
	for i, replica := range replicas {
		replicas[i].InFlight = f.pool.InFlight(orchestrators.ReplicaID(replica.ID))
	}
	return replicas
}

// Undrained returns the workloads that have a call from this provider on a withdrawn replica.
func (f *Function) Undrained() []orchestrators.WorkloadID {
	f.mu.Lock()
	defer f.mu.Unlock()
	var undrained []orchestrators.WorkloadID
	for _, seen := range f.facts.Workloads {
		w := f.facts.Wanted(seen.ID)
		if w != nil && slices.ContainsFunc(seen.Replicas, func(r orchestrators.Replica) bool {
			return w.Withdrawn(r.ID) && f.pool.InFlight(r.ID) > 0
		}) {
			undrained = append(undrained, seen.ID)
		}
	}
	return undrained
}
