package control

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const missTimeout = 3 * time.Second

// found is a live function at one moment.
type found struct {
	view   *view.Function
	record *record.Function
	status report.Function
}

// Status returns one function's status, from memory.
func (c *Control) Status(ctx context.Context, id spec.ID) (report.Function, error) {
	f, err := c.find(ctx, id)
	return f.status, err
}

// List returns a namespace's functions by name, from memory.
func (c *Control) List(namespace string) ([]report.Function, error) {
	if err := c.knowsNamespace(namespace); err != nil {
		return nil, err
	}
	list := slices.DeleteFunc(c.All(), func(f report.Function) bool { return f.ID.Namespace != namespace })
	slices.SortFunc(list, func(a, b report.Function) int { return cmp.Compare(a.ID.Name, b.ID.Name) })
	return list, nil
}

// All returns the functions of every namespace, in no order.
func (c *Control) All() []report.Function {
	functions := c.view.Functions()
	all := make([]report.Function, 0, len(functions))
	for _, f := range functions {
		if live, ok := c.look(f); ok {
			all = append(all, live.status)
		}
	}
	return all
}

// Replicas describes each replica of a function.
func (c *Control) Replicas(ctx context.Context, id spec.ID) ([]report.Replica, error) {
	f, err := c.find(ctx, id)
	if err != nil {
		return nil, err
	}
	return f.view.Replicas(), nil
}

// History returns a function's last revisions, oldest first.
func (c *Control) History(ctx context.Context, id spec.ID) ([]report.Revision, error) {
	f, err := c.find(ctx, id)
	if err != nil {
		return nil, err
	}
	var history []report.Revision
	for _, r := range f.record.Revisions[max(0, len(f.record.Revisions)-record.HistoryLength):] {
		history = append(history, report.Revision{
			Number: r.Number, CreatedAt: r.CreatedAt, Spec: r.Spec, Image: r.Image, UndoOf: r.UndoOf, Failure: r.Failure,
		})
	}
	return history, nil
}

// LogOrigin returns where a function's logs are, and what was kept of a failed revision's.
func (c *Control) LogOrigin(ctx context.Context, id spec.ID) (orchestrators.Owner, *report.LastOutput, error) {
	f, err := c.find(ctx, id)
	if err != nil {
		return "", nil, err
	}
	return f.view.Owner, f.record.LastOutput, nil
}

func (c *Control) find(ctx context.Context, id spec.ID) (found, error) {
	owner := record.Owner(id)
	if f, ok := c.look(c.view.Function(owner)); ok {
		return f, nil
	}
	e, err := confirmMiss(ctx, c, c.store.Functions, string(owner))
	if f, ok := c.look(c.view.Function(owner)); ok {
		return f, nil
	}
	return found{}, cmp.Or(err, e.Err, noFunction(id))
}

func (c *Control) look(f *view.Function) (found, bool) {
	if f == nil {
		return found{}, false
	}
	status, rec := f.Status()
	if rec == nil {
		return found{}, false
	}
	// The read after a secret's update must show the rollout that the loop is about to start.
	if status.Rollout.State != report.Progressing && rec.Newest().Failure == "" && c.secretsMoved(rec) {
		status.Rollout.State, status.Rollout.Reason = report.Progressing, "a secret changed"
	}
	return found{view: f, record: rec, status: status}, true
}

// confirmMiss asks the orchestrator for a record that memory lacks, if another provider may just have written it.
func confirmMiss[T record.Value](ctx context.Context, c *Control, table *store.Table[T], name string) (e store.Entry[T], err error) {
	if c.Peers.Alone() {
		return table.Cached(name), nil
	}
	ctx, cancel := context.WithTimeout(ctx, missTimeout)
	defer cancel()
	err = holding(ctx, c.missSlots, 1, func() error {
		e, err = table.Read(ctx, name)
		return err
	})
	return e, err
}

// lookUp returns a record, or nil if there is none.
func lookUp[T record.Value](ctx context.Context, c *Control, table *store.Table[T], name string) (*T, error) {
	e := table.Cached(name)
	var err error
	if e.Version == 0 {
		e, err = confirmMiss(ctx, c, table, name)
	}
	return e.Value, cmp.Or(err, e.Err)
}

func noFunction(id spec.ID) error {
	return orchestrators.Errorf(orchestrators.ErrNotFound, "function %s not found", id)
}
