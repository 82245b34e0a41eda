package manage

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

const missTimeout = 3 * time.Second

// found is a live function at one moment.
type found struct {
	tracked *track.Function
	record  *record.Function
	status  report.Function
}

// Status returns one function's status, from memory.
func (m *Manager) Status(ctx context.Context, id spec.ID) (report.Function, error) {
	f, err := m.find(ctx, id)
	return f.status, err
}

// List returns a namespace's functions by name, from memory.
func (m *Manager) List(namespace string) ([]report.Function, error) {
	if err := m.knowsNamespace(namespace); err != nil {
		return nil, err
	}
	list := slices.DeleteFunc(m.All(), func(f report.Function) bool { return f.ID.Namespace != namespace })
	slices.SortFunc(list, func(a, b report.Function) int { return cmp.Compare(a.ID.Name, b.ID.Name) })
	return list, nil
}

// All returns the functions of every namespace, in no order.
func (m *Manager) All() []report.Function {
	functions := m.config.Tracker.Functions()
	all := make([]report.Function, 0, len(functions))
	for _, f := range functions {
		if live, ok := m.ifLive(f); ok {
			all = append(all, live.status)
		}
	}
	return all
}

// IDs names the functions of every namespace, in no order.
func (m *Manager) IDs() (ids []spec.ID) {
	for _, f := range m.config.Tracker.Functions() {
		if current := f.Snapshot().Record; current.Live() {
			ids = append(ids, current.ID)
		}
	}
	return ids
}

// Async returns how a function's async calls are delivered. It is cheap enough to ask for each.
func (m *Manager) Async(ctx context.Context, id spec.ID) (spec.Async, error) {
	if f := m.config.Tracker.Function(record.Owner(id)); f != nil {
		if current := f.Snapshot().Record; current.Live() {
			return asyncSettings(current), nil
		}
	}
	f, err := m.find(ctx, id)
	if err != nil {
		return spec.Async{}, err
	}
	return asyncSettings(f.record), nil
}

func asyncSettings(f *record.Function) spec.Async {
	settings := f.InForce().Spec.Async()
	settings.Private = f.Private()
	return settings
}

// Replicas describes each replica of a function.
func (m *Manager) Replicas(ctx context.Context, id spec.ID) ([]report.Replica, error) {
	f, err := m.find(ctx, id)
	if err != nil {
		return nil, err
	}
	return m.config.Usage.Describe(f.tracked.Owner, f.tracked.Replicas()), nil
}

// History returns the revisions that are kept, oldest first.
func (m *Manager) History(ctx context.Context, id spec.ID) ([]report.Revision, error) {
	f, err := m.find(ctx, id)
	if err != nil {
		return nil, err
	}
	var history []report.Revision
	output := map[int][]byte{}
	for _, kept := range slices.Backward(m.config.Events.History(f.record).KeptOutput(f.record)) {
		output[kept.Revision] = kept.Text
	}
	for _, r := range f.record.Revisions {
		history = append(history, report.Revision{
			Number: r.Number, CreatedAt: r.CreatedAt, Author: r.Author, Spec: r.Spec, Image: r.Image, UndoOf: r.UndoOf, Failure: r.Failure,
			Served: r.Proven, LastOutput: output[r.Number],
		})
	}
	return history, nil
}

// Events returns a function's, oldest first, from memory.
func (m *Manager) Events(ctx context.Context, id spec.ID) ([]report.Event, error) {
	f, err := m.find(ctx, id)
	if err != nil {
		return nil, err
	}
	return m.config.Events.History(f.record).List, nil
}

// LogOrigin implements logs.Origin.
func (m *Manager) LogOrigin(ctx context.Context, id spec.ID, revision int) (logs.Places, error) {
	f, err := m.find(ctx, id)
	if err != nil {
		return logs.Places{}, err
	}
	places := logs.Places{Owner: f.tracked.Owner, Kept: m.config.Events.History(f.record).KeptOutput(f.record)}
	if revision == 0 {
		return places, nil
	}
	if f.record.Revision(revision) == nil {
		return places, orchestrators.Errorf(orchestrators.ErrNotFound, "%s has no revision %d: its rollout history lists those that are kept", id, revision)
	}
	places.Kept = slices.DeleteFunc(places.Kept, func(kept report.LastOutput) bool { return kept.Revision != revision })
	for _, w := range f.record.Workloads {
		if w.Revision == revision {
			places.Workloads = append(places.Workloads, w.ID)
		}
	}
	return places, nil
}

func (m *Manager) find(ctx context.Context, id spec.ID) (found, error) {
	owner := record.Owner(id)
	if f, ok := m.ifLive(m.config.Tracker.Function(owner)); ok {
		return f, nil
	}
	e, err := confirmMiss(ctx, m, m.config.Store.Functions, string(owner))
	if f, ok := m.ifLive(m.config.Tracker.Sync(owner)); ok {
		return f, nil
	}
	return found{}, cmp.Or(err, e.Err, noFunction(id))
}

func (m *Manager) ifLive(f *track.Function) (found, bool) {
	if f == nil {
		return found{}, false
	}
	status, seen := f.Status()
	if seen == nil {
		return found{}, false
	}
	rec := seen.Record
	// The read after a secret's update must show the rollout that the loop is about to start.
	if status.Rollout.State != report.Progressing && rec.Newest().Failure == "" && m.config.Inputs.SecretsChanged(rec) {
		status.Rollout.State, status.Rollout.Reason = report.Progressing, "a secret changed"
	}
	status.ProfileNote = m.config.Profiles.Note(rec.ID.Namespace, status.Spec)
	status.Schedule, status.Async = m.config.Schedule(f.Owner), m.config.Backlog(rec.ID)
	status.RecentCalls = m.recentCalls(f)
	status.Domains = m.config.DescribeDomains(rec.ID)
	return found{tracked: f, record: rec, status: status}, true
}

func (m *Manager) recentCalls(f *track.Function) []report.RevisionCalls {
	byRevision := peers.Recent(append(m.config.Peers.Share(f.Owner).Outcomes, f.Outcomes()))
	var recent []report.RevisionCalls
	for _, revision := range slices.Sorted(maps.Keys(byRevision)) {
		calls := byRevision[revision]
		recent = append(recent, report.RevisionCalls{Revision: revision, Calls: calls.Calls, Errors: calls.Errors, P99Seconds: calls.P99().Seconds()})
	}
	return recent
}

// confirmMiss asks the orchestrator for a record that memory lacks, if another provider may just have written it.
func confirmMiss[T record.Value](ctx context.Context, m *Manager, table *store.Table[T], name string) (e store.Entry[T], err error) {
	if m.config.Peers.Alone() {
		return table.Cached(name), nil
	}
	ctx, cancel := context.WithTimeout(ctx, missTimeout)
	defer cancel()
	err = withSemaphore(ctx, m.missSlots, 1, func() error {
		e, err = table.Read(ctx, name)
		return err
	})
	return e, err
}

// lookUp returns a record, or nil if there is none.
func lookUp[T record.Value](ctx context.Context, m *Manager, table *store.Table[T], name string) (*T, error) {
	e := table.Cached(name)
	var err error
	if e.Version == 0 {
		e, err = confirmMiss(ctx, m, table, name)
	}
	return e.Value, cmp.Or(err, e.Err)
}

func noFunction(id spec.ID) error {
	return orchestrators.Errorf(orchestrators.ErrNotFound, "function %s not found", id)
}
