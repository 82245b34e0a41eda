package nomad

import (
	"context"
	"net/url"
	"slices"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// killPollInterval is how often a client reports to the servers.
	killPollInterval = 200 * time.Millisecond
	// killReportTimeout bounds the wait for a client that is slow or cut off.
	killReportTimeout = 3 * time.Second
)

// RemoveWorkload implements [orchestrators.Workloads].
func (d *Driver) RemoveWorkload(ctx context.Context, id orchestrators.WorkloadID) error {
	_, err := d.readOwnJob(ctx, d.writes, id)
	if err == nil {
		err = d.removeJob(ctx, d.jobID(id))
	}
	if orchestrators.IgnoreNotFound(err) != nil {
		return err
	}
	return d.removeCopy(ctx, d.jobID(id), func(time.Time) bool { return true })
}

// removeJob stops a job before it purges it. A purge deletes the allocations too, and
// leaves their tasks to each client's garbage collector, which stops only two at a time.
func (d *Driver) removeJob(ctx context.Context, jobID string) error {
	if d.hasUnkilledTask(ctx, jobID) {
		if err := d.deregister(ctx, jobID, false); err != nil {
			return err
		}
		d.awaitKills(ctx, jobID)
	}
	return d.deregister(ctx, jobID, true)
}

func (d *Driver) deregister(ctx context.Context, jobID string, purge bool) error {
	_, _, err := d.writes.Jobs().DeregisterOpts(jobID, &api.DeregisterOptions{Purge: purge, NoShutdownDelay: true}, writeOptions(ctx))
	if answerContains(err, "doesn't exist to be deregistered", "job not found") {
		return nil // another provider has purged it
	}
	return classify("remove job "+jobID, err)
}

// awaitKills waits until the clients have begun to stop the job's tasks, not until those have ended.
func (d *Driver) awaitKills(ctx context.Context, jobID string) {
	ctx, cancel := context.WithTimeout(ctx, killReportTimeout)
	defer cancel()
	for ticks := time.Tick(killPollInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-ticks:
			if !d.hasUnkilledTask(ctx, jobID) {
				return
			}
		}
	}
}

// hasUnkilledTask is false after a failed read, since a purge alone also stops every task in the end.
func (d *Driver) hasUnkilledTask(ctx context.Context, jobID string) bool {
	allocations, _ := get[[]allocation](ctx, d.reads, "/v1/job/"+url.PathEscape(jobID)+"/allocations", nil)
	return slices.ContainsFunc(allocations, func(a allocation) bool { return !a.ended() && !summarizeEvents(a.task()).killed })
}
