package nomad

import (
	"context"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// A follower polls, so that it holds no connection, and more slowly while nothing is printed.
const (
	busyPoll = 100 * time.Millisecond
	idlePoll = time.Second

	// stampLayout starts the watchdogs' own lines.
	stampLayout = "2006/01/02 15:04:05"
)

// LogSources implements [orchestrators.Logs].
func (d *Driver) LogSources(ctx context.Context, owner orchestrators.Owner) ([]orchestrators.LogSource, error) {
	allocations, err := d.listAllocations(ctx, []orchestrators.Owner{owner})
	if err != nil {
		return nil, err
	}
	var sources []orchestrators.LogSource
	for _, a := range allocations {
		if id, ok := d.workloadID(a.JobID); ok && !a.task().StartedAt.IsZero() {
			sources = append(sources, orchestrators.LogSource{Workload: id, Replica: orchestrators.ReplicaID(a.ID), Ended: a.ended()})
		}
	}
	return sources, nil
}

// ReadLogs implements [orchestrators.Logs].
func (d *Driver) ReadLogs(ctx context.Context, query orchestrators.LogQuery, emit func(orchestrators.LogLine) error) error {
	source, err := d.findSource(ctx, query.Source)
	if err != nil {
		return err
	}
	reader := newLogReader(allocationFiles{d.logs, source.ID}, time.Unix(0, source.CreateTime), query.Since)
	last := !query.Follow || source.ended()
	if err := reader.readPast(ctx, query.Tail, last, emit); err != nil {
		return err
	}
	for pause := busyPoll; !last; {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pause):
		}
		// The status comes first, so that the last read follows the last write.
		if pause == idlePoll {
			source, err := d.findSource(ctx, query.Source)
			if err != nil || source.nodeDown() {
				return orchestrators.IgnoreNotFound(err)
			}
			last = source.ended()
		}
		grew, err := reader.readNew(ctx, last, emit)
		if err != nil {
			return err
		}
		if pause = min(2*pause, idlePoll); grew {
			pause = busyPoll
		}
	}
	return nil
}

// findSource lists one allocation, which is far less to send than reading it with its job.
func (d *Driver) findSource(ctx context.Context, source orchestrators.LogSource) (allocation, error) {
	options := &api.QueryOptions{Prefix: string(source.Replica), Params: map[string]string{"task_states": "false"}}
	found, err := get[[]allocation](ctx, d.logs, "/v1/allocations", options)
	if err != nil && !answerContains(err, "Invalid UUID") {
		return allocation{}, classify("find allocation "+string(source.Replica), err)
	}
	if len(found) != 1 || found[0].ID != string(source.Replica) || found[0].TaskGroup != d.groupName() {
		return allocation{}, orchestrators.Errorf(orchestrators.ErrNotFound, "there is no replica %s", source.Replica)
	}
	return found[0], nil
}

// lineTime returns the time of a line written between two moments, and whether
// it may be as late as since. Nomad keeps no times, so a line without a
// believable stamp of its own has the latest that it can have.
func lineTime(text string, earliest, latest, since time.Time) (at time.Time, keep bool) {
	if len(text) >= len(stampLayout) && text[4] == '/' {
		stamp, err := time.Parse(stampLayout, text[:len(stampLayout)])
		// A stamp stands for a whole second.
		if end := stamp.Add(time.Second); err == nil && end.After(earliest) && !stamp.After(latest) {
			return stamp, end.After(since)
		}
	}
	return latest, !latest.Before(since)
}
