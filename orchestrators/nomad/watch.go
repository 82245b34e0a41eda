package nomad

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// The busy directory is cheap to list, so its short wait is what finds a frozen server.
	busyRecordWait = 5 * time.Second
	recordsWait    = time.Minute
	// responseMargin is how late after its wait a server may answer.
	responseMargin = 8 * time.Second
	// streamIdleTimeout is longer than the 30 s between the event stream's heartbeats.
	streamIdleTimeout = 30*time.Second + responseMargin

	eventStream = "/v1/event/stream?topic=Job&topic=Allocation&topic=Evaluation&topic=Service&topic=Node"
)

var errStreamIdle = errors.New("the event stream has missed its heartbeat")

// event is the part of an event that says what it is about.
type event struct {
	Payload struct {
		Job        *jobStub
		Allocation *struct{ JobID, TaskGroup string }
		Evaluation *struct{ JobID, Status, TriggeredBy string }
		Service    *struct {
			JobID string
			Tags  []string
		}
		Node *nodeState
	}
}

type nodeState struct{ ID, Status, SchedulingEligibility string }

// recordVersions is a listing of one directory of records.
type recordVersions struct {
	index    uint64
	versions map[orchestrators.RecordKey]orchestrators.Version
}

// Watch implements [orchestrators.Driver].
func (d *Driver) Watch(ctx context.Context, hint func(orchestrators.Hint)) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	group, ctx := errgroup.WithContext(ctx)
	idleTimer := time.AfterFunc(responseMargin, func() { cancel(errStreamIdle) })
	defer idleTimer.Stop()

	// Nomad sends its first heartbeat, and so the headers, once it has subscribed.
	stream, err := d.watches.Raw().Response(eventStream, new(api.QueryOptions).WithContext(ctx))
	if err != nil {
		return classify("watch events", err)
	}
	defer stream.Close()
	idleTimer.Reset(streamIdleTimeout)
	records, err := d.awaitRecords(ctx, recordsDirectory, 0, 0)
	if err != nil {
		return err
	}
	busy, err := d.awaitRecords(ctx, busyRecordDirectory, 0, 0)
	if err != nil {
		return err
	}
	histories, err := d.awaitRecords(ctx, eventsDirectory, 0, 0)
	if err != nil {
		return err
	}
	hint(orchestrators.Hint{Everything: true})

	var mu sync.Mutex
	serialHint := func(h orchestrators.Hint) {
		mu.Lock()
		defer mu.Unlock()
		hint(h)
	}
	group.Go(func() error { return d.followEvents(stream, idleTimer, serialHint) })
	group.Go(func() error { return d.followRecords(ctx, recordsDirectory, recordsWait, records, serialHint) })
	group.Go(func() error { return d.followRecords(ctx, busyRecordDirectory, busyRecordWait, busy, serialHint) })
	group.Go(func() error { return d.followRecords(ctx, eventsDirectory, recordsWait, histories, serialHint) })
	if d.login != nil {
		group.Go(func() error { return d.followLogin(ctx) })
	}
	return group.Wait()
}

func (d *Driver) followEvents(stream io.Reader, idleTimer *time.Timer, hint func(orchestrators.Hint)) error {
	nodes := make(map[string]nodeState)
	for decoder := json.NewDecoder(stream); ; {
		var batch struct{ Events []event }
		if err := decoder.Decode(&batch); err != nil {
			return classify("watch events", err)
		}
		idleTimer.Reset(streamIdleTimeout)
		hinted := make(map[orchestrators.Owner]bool)
		for _, e := range batch.Events {
			if node := e.Payload.Node; node != nil && nodes[node.ID] != *node {
				nodes[node.ID] = *node
				hint(orchestrators.Hint{Everything: true})
			}
			if id, ok := d.workloadID(d.changedJob(e)); ok && !hinted[id.Owner()] {
				hinted[id.Owner()] = true
				hint(orchestrators.Hint{Owner: id.Owner()})
			}
		}
	}
}

// changedJob returns the ID of the job whose workload an event may have changed, if any.
func (d *Driver) changedJob(e event) string {
	switch about := e.Payload; {
	case about.Job != nil && d.isOurs(about.Job.Meta):
		return about.Job.ID
	case about.Allocation != nil && about.Allocation.TaskGroup == d.groupName():
		return about.Allocation.JobID
	case about.Service != nil && slices.Contains(about.Service.Tags, d.groupName()):
		return about.Service.JobID
	case about.Evaluation != nil && about.Evaluation.Status == api.EvalStatusBlocked:
		return about.Evaluation.JobID
	case about.Evaluation != nil && about.Evaluation.TriggeredBy == "job-deregister":
		// Nomad 1.6 has no event of its own for a purge.
		return about.Evaluation.JobID
	}
	return ""
}

// followRecords polls, because variables have no events.
func (d *Driver) followRecords(ctx context.Context, directory string, wait time.Duration, last recordVersions, hint func(orchestrators.Hint)) error {
	for {
		next, err := d.awaitRecords(ctx, directory, last.index, wait)
		if err != nil {
			return err
		}
		for key, version := range next.versions {
			if last.versions[key] != version {
				hint(orchestrators.Hint{Record: key, Version: version})
			}
		}
		for key := range last.versions {
			if next.versions[key] == 0 {
				hint(orchestrators.Hint{Record: key})
			}
		}
		last = next
	}
}

// awaitRecords lists a directory once it has changed since index, or wait has passed.
func (d *Driver) awaitRecords(ctx context.Context, directory string, index uint64, wait time.Duration) (recordVersions, error) {
	// Nomad adds up to a sixteenth to a wait.
	ctx, cancel := context.WithTimeout(ctx, wait+wait/16+responseMargin)
	defer cancel()
	options := &api.QueryOptions{Prefix: d.variablePrefix() + directory, WaitIndex: index, WaitTime: wait}
	variables, meta, err := d.watches.Variables().List(options.WithContext(ctx))
	if err != nil {
		return recordVersions{}, classify("watch records", err)
	}
	listing := recordVersions{index: max(meta.LastIndex, 1), versions: make(map[orchestrators.RecordKey]orchestrators.Version, len(variables))}
	for _, variable := range variables {
		if key, ok := d.recordKey(variable.Path); ok {
			listing.versions[key] = orchestrators.Version(variable.ModifyIndex)
		}
	}
	return listing, nil
}
