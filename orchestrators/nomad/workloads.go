package nomad

import (
	"context"
	"errors"
	"maps"
	"net/url"
	"slices"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// jobStub is the part of a listed job that the driver reads.
type jobStub struct {
	ID, Status     string
	Stop           bool
	JobModifyIndex uint64
	Meta           map[string]string
}

// CreateWorkload implements [orchestrators.Workloads].
func (d *Driver) CreateWorkload(ctx context.Context, spec orchestrators.WorkloadSpec, count int) error {
	if err := d.CheckWorkload(spec); err != nil {
		return err
	}
	size, _, err := d.replicaSize(ctx, spec)
	if err != nil {
		return err
	}
	job := d.job(spec, size, count)
	if err := d.checkAllPools(ctx, job); err != nil {
		return err
	}
	if err := d.fitHostVolumes(ctx, job.TaskGroups[0], spec.Grants.Volumes); err != nil {
		return err
	}
	if len(spec.Secrets) > 0 {
		if err := d.copySecrets(ctx, spec); err != nil {
			return err
		}
	}
	return d.register(ctx, job, 0)
}

// ScaleWorkload implements [orchestrators.Workloads]. It registers the job
// again, because the scale endpoint cannot revive a stopped job, and in 1.6
// takes no version.
func (d *Driver) ScaleWorkload(ctx context.Context, id orchestrators.WorkloadID, version orchestrators.Version, count int) error {
	job, err := d.readOwnJob(ctx, d.writes, id)
	if err != nil {
		return err
	}
	if *job.JobModifyIndex != uint64(version) {
		return orchestrators.Errorf(orchestrators.ErrConflict, "job %s is at version %d, not %d", *job.ID, *job.JobModifyIndex, version)
	}
	job.Stop = new(false)
	job.TaskGroups[0].Count = &count
	return d.register(ctx, job, version)
}

func (d *Driver) register(ctx context.Context, job *api.Job, version orchestrators.Version) error {
	options := &api.RegisterOptions{EnforceIndex: true, ModifyIndex: uint64(version)}
	_, _, err := d.writes.Jobs().RegisterOpts(job, options, writeOptions(ctx))
	if job.NodePool != nil && answerContains(err, "nonexistent node pool") {
		return orchestrators.Invalid("no node matches node.pool == %.80s: Nomad has no such pool", *job.NodePool)
	}
	return classifySubmission("register job "+*job.ID, err)
}

func readJob(ctx context.Context, client *api.Client, jobID string) (*api.Job, error) {
	job, err := get[*api.Job](ctx, client, "/v1/job/"+url.PathEscape(jobID), nil)
	if answerContains(err, "job not found") {
		return nil, orchestrators.Errorf(orchestrators.ErrNotFound, "there is no job %s", jobID)
	}
	return job, classify("read job "+jobID, err)
}

func (d *Driver) readOwnJob(ctx context.Context, client *api.Client, id orchestrators.WorkloadID) (*api.Job, error) {
	job, err := readJob(ctx, client, d.jobID(id))
	if err == nil && !d.isOurs(job.Meta) {
		return nil, orchestrators.Errorf(orchestrators.ErrNotFound, "job %s is not of this installation", d.jobID(id))
	}
	return job, err
}

// listJobs returns at least the owners' jobs, and perhaps others with similar names.
func (d *Driver) listJobs(ctx context.Context, owners []orchestrators.Owner) ([]jobStub, error) {
	options := &api.QueryOptions{Prefix: d.jobPrefix(), Params: map[string]string{"meta": "true"}}
	switch {
	case len(owners) == 1:
		options.Prefix += string(owners[0]) + "-"
	case len(owners) > 1:
		options.Filter = d.ownedBy("ID", owners)
	}
	jobs, err := get[[]jobStub](ctx, d.reads, "/v1/jobs", options)
	return jobs, classify("list jobs", err)
}

// ListWorkloads implements [orchestrators.Workloads].
func (d *Driver) ListWorkloads(ctx context.Context, owners ...orchestrators.Owner) ([]orchestrators.Workload, error) {
	var (
		workloads   []orchestrators.Workload
		allocations []allocation
	)
	group, both := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		workloads, err = d.listCounts(both, owners)
		return err
	})
	group.Go(func() (err error) {
		// Every sleep leaves complete allocations behind, and they say nothing of today's.
		allocations, err = d.listAllocations(both, owners, api.AllocClientStatusComplete)
		return err
	})
	if err := group.Wait(); err != nil {
		return nil, err
	}

	byJob := make(map[string][]allocation)
	for _, a := range allocations {
		byJob[a.JobID] = append(byJob[a.JobID], a)
	}
	jobs := slices.Collect(maps.Values(byJob))
	if err := inParallel(ctx, len(jobs), func(ctx context.Context, i int) error { return d.markRegistered(ctx, jobs[i]) }); err != nil {
		return nil, err
	}
	belowCount := make(map[string]*orchestrators.Workload)
	for i := range workloads {
		w := &workloads[i]
		describeReplicas(w, byJob[d.jobID(w.ID)])
		if len(notStopping(w.Replicas)) < w.Count {
			belowCount[d.jobID(w.ID)] = w
		}
	}
	if err := d.explainUnplaced(ctx, belowCount); err != nil {
		return nil, err
	}
	return workloads, nil
}

// listCounts returns the owners' workloads without their replicas.
func (d *Driver) listCounts(ctx context.Context, owners []orchestrators.Owner) ([]orchestrators.Workload, error) {
	jobs, err := d.listJobs(ctx, owners)
	if err != nil {
		return nil, err
	}
	var stopped, active []orchestrators.Workload
	for _, job := range jobs {
		id, ok := d.workloadID(job.ID)
		w := orchestrators.Workload{ID: id, Version: orchestrators.Version(job.JobModifyIndex), OffNetwork: d.hasOtherGateway(job.Meta)}
		switch {
		case !ok || !d.isOurs(job.Meta) || len(owners) > 0 && !slices.Contains(owners, id.Owner()):
		// A list gives no counts, but a job that wants a replica has an
		// allocation or an evaluation under way, so it is not dead.
		case job.Stop || job.Status == "dead":
			stopped = append(stopped, w)
		default:
			active = append(active, w)
		}
	}
	err = inParallel(ctx, len(active), func(ctx context.Context, i int) error {
		job, err := d.readOwnJob(ctx, d.reads, active[i].ID)
		if errors.Is(err, orchestrators.ErrNotFound) {
			active[i].Version = 0
			return nil
		}
		if err != nil {
			return err
		}
		active[i].Version = orchestrators.Version(*job.JobModifyIndex)
		if !*job.Stop {
			active[i].Count = *job.TaskGroups[0].Count
		}
		return nil
	})
	removed := func(w orchestrators.Workload) bool { return w.Version == 0 }
	return append(stopped, slices.DeleteFunc(active, removed)...), err
}

// explainUnplaced sets Unplaced on the workloads, given by job ID, whose evaluation is blocked.
func (d *Driver) explainUnplaced(ctx context.Context, belowCount map[string]*orchestrators.Workload) error {
	if len(belowCount) == 0 {
		return nil
	}
	options := &api.QueryOptions{Params: map[string]string{"status": api.EvalStatusBlocked}}
	oldestFirst, err := get[[]api.Evaluation](ctx, d.reads, "/v1/evaluations", options)
	for _, evaluation := range oldestFirst {
		if w, metric := belowCount[evaluation.JobID], evaluation.FailedTGAllocs[d.groupName()]; w != nil && metric != nil {
			w.Unplaced = placementFault(metric)
		}
	}
	return classify("list evaluations", err)
}
