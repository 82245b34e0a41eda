package view

import (
	"cmp"
	"reflect"
	"slices"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// Function is one function's record, workloads and replicas.
type Function struct {
	Owner orchestrators.Owner
	// Changed is raised whenever its loop may have something to do.
	Changed pace.Signal

	view *View

	mu        sync.Mutex
	forgotten bool
	entry     store.Entry[record.Function]
	// record is the last that could be opened. Calls are routed by it.
	record   *record.Function
	recordAt time.Time
	// workloads were read with readTicket, and are fresh if that is above staleBelow.
	workloads              []orchestrators.Workload
	readTicket, staleBelow uint64
	watched                map[orchestrators.ReplicaID]*watched
	// sharers is how many providers divide each replica's max_inflight.
	sharers int
	// obstacle is the error that keeps its loop from going on.
	obstacle string
	pool     *proxy.Pool
	// earlierCalls were made to a deleted function of the same name.
	earlierCalls uint64

	// These follow from the above, and are replaced whole by publish.
	observed map[orchestrators.WorkloadID]rollout.Observed
	status   report.Function
}

// Snapshot is a function at one moment. Nothing in it may be changed.
type Snapshot struct {
	store.Entry[record.Function]
	RecordAt  time.Time
	Workloads map[orchestrators.WorkloadID]rollout.Observed
	// Fresh says that the workloads were read after the record, and after the last write to them.
	Fresh bool
	// Probed says that every running replica has been probed.
	Probed    bool
	Available int
	Load      proxy.Load
}

func newFunction(v *View, owner orchestrators.Owner) *Function {
	return &Function{
		Owner: owner, Changed: pace.NewSignal(), view: v, sharers: 1,
		watched: map[orchestrators.ReplicaID]*watched{},
	}
}

// Snapshot returns the function as it is now.
func (f *Function) Snapshot() Snapshot {
	f.mu.Lock()
	defer f.mu.Unlock()
	s := Snapshot{
		Entry: f.entry, RecordAt: f.recordAt, Workloads: f.observed,
		Fresh: f.readTicket > f.staleBelow, Probed: true, Available: f.status.AvailableReplicas,
	}
	for _, w := range f.watched {
		s.Probed = s.Probed && w.verdict.Probed
	}
	if f.pool != nil {
		s.Load = f.pool.Load()
	}
	return s
}

// Invalidate says that the workloads have been written to since they were read.
func (f *Function) Invalidate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.staleBelow = f.view.tickets.Add(1)
}

// ShareWith sets how many other providers are sending calls to the function.
func (f *Function) ShareWith(others int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.sharers != others+1 {
		f.sharers = others + 1
		f.publish()
	}
}

// SetObstacle says why the function's loop cannot go on, or with nothing that it can.
func (f *Function) SetObstacle(text string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.obstacle = text
	f.publish()
}

// Busy returns the workloads that have a call from this provider on a withdrawn replica.
func (f *Function) Busy() []orchestrators.WorkloadID {
	f.mu.Lock()
	defer f.mu.Unlock()
	var busy []orchestrators.WorkloadID
	for _, seen := range f.workloads {
		w := f.wanted(seen.ID)
		if w != nil && slices.ContainsFunc(seen.Replicas, func(r orchestrators.Replica) bool {
			return w.Withdrawn(r.ID) && f.pool.InFlight(r.ID) > 0
		}) {
			busy = append(busy, seen.ID)
		}
	}
	return busy
}

// wanted returns the record's entry for a workload, or nil.
func (f *Function) wanted(id orchestrators.WorkloadID) *record.Workload {
	if f.record == nil {
		return nil
	}
	return f.record.Workload(id)
}

func (f *Function) setRecord(e store.Entry[record.Function]) {
	previous := f.record
	f.entry, f.recordAt, f.staleBelow = e, time.Now(), f.view.tickets.Add(1)
	if e.Err == nil {
		f.record = e.Value
	}
	switch {
	case f.record == nil && f.pool != nil:
		f.pool.Close()
		f.pool, f.earlierCalls = nil, 0
	case f.record != nil && f.pool == nil:
		f.pool = f.view.config.Proxy.Open(f.record.ID, proxy.Events{
			Demand: f.Changed.Raise, Drained: f.Changed.Raise, DialFailed: f.recheck,
		})
	case f.record != nil && f.record.UID != previous.UID:
		f.earlierCalls = f.pool.Load().Calls
	}
	f.publish()
}

func (f *Function) setWorkloads(ticket uint64, workloads []orchestrators.Workload) {
	if ticket < f.readTicket {
		return
	}
	f.readTicket = ticket
	slices.SortFunc(workloads, func(a, b orchestrators.Workload) int { return cmp.Compare(a.ID, b.ID) })
	if !reflect.DeepEqual(workloads, f.workloads) {
		f.workloads = workloads
		f.publish()
	}
}
