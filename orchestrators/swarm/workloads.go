package swarm

import (
	"context"
	"time"

	"github.com/docker/docker/api/types/swarm"
	"golang.org/x/sync/errgroup"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// CreateWorkload implements orchestrators.Workloads.
func (d *Driver) CreateWorkload(ctx context.Context, spec orchestrators.WorkloadSpec, count int) error {
	if err := d.CheckWorkload(spec); err != nil {
		return err
	}
	mode, err := replicated(count)
	if err != nil {
		return err
	}
	if spec.Limits.MilliCPU > 0 {
		nodes, err := d.listNodes(ctx)
		if err != nil {
			return err
		}
		spec = nodes.fitCPULimit(spec)
	}
	service := d.serviceSpec(spec)
	service.Mode = mode
	if err := d.joinNetworks(ctx, &service.TaskTemplate, spec.Grants.Networks); err != nil {
		return err
	}
	if service.TaskTemplate.ContainerSpec.Secrets, err = d.secretReferences(ctx, spec.Secrets); err != nil {
		return err
	}
	var options swarm.ServiceCreateOptions
	if spec.Login != nil {
		if options.EncodedRegistryAuth, err = encodeLogin(*spec.Login); err != nil {
			return err
		}
	}
	if spec.Limits.MemoryBytes > 0 && d.cluster.Load().limitsSwap {
		ctx = withSwapBytes(ctx, new(int64(0)))
	}
	_, err = d.engine.ServiceCreate(ctx, service, options)
	return classify(err)
}

// ScaleWorkload implements orchestrators.Workloads.
func (d *Driver) ScaleWorkload(ctx context.Context, id orchestrators.WorkloadID, version orchestrators.Version, count int) error {
	service, err := d.findService(ctx, id)
	if err != nil {
		return err
	}
	if service.Spec.Mode, err = replicated(count); err != nil {
		return err
	}
	service.Version.Index = uint64(version)
	return d.updateService(ctx, service, "")
}

// ListWorkloads implements orchestrators.Workloads. A task's name starts with
// its service's, so both are found by one prefix and neither read waits for the other.
func (d *Driver) ListWorkloads(parent context.Context, owners ...orchestrators.Owner) ([]orchestrators.Workload, error) {
	var services []swarm.Service
	var tasks []swarm.Task
	var nodes nodesByID
	group, ctx := errgroup.WithContext(parent)
	group.Go(func() (err error) {
		services, err = d.engine.ServiceList(ctx, swarm.ServiceListOptions{Filters: d.nameFilter(d.ownerPrefixes(owners)...)})
		return classify(err)
	})
	group.Go(func() (err error) { tasks, err = d.listTasks(ctx, owners...); return err })
	group.Go(func() (err error) { nodes, err = d.listNodes(ctx); return err })
	if err := group.Wait(); err != nil {
		return nil, err
	}

	d.askAboutNewExits(parent, tasks)
	tasksOf := map[string][]swarm.Task{}
	for _, task := range tasks {
		tasksOf[task.ServiceID] = append(tasksOf[task.ServiceID], task)
	}
	var workloads []orchestrators.Workload
	networkID, now := d.cluster.Load().networkID, time.Now()
	for _, service := range services {
		if id, ok := d.workloadID(service.Spec.Name); ok && d.owns(service.Spec.Labels) {
			workloads = append(workloads, d.kills.correct(workloadOf(id, service, tasksOf[service.ID], nodes, networkID, now)))
		}
	}
	return workloads, nil
}

// listTasks returns the tasks of these owners, or of all if none is named. They
// include those that ended, and those of a removed service that have yet to.
func (d *Driver) listTasks(ctx context.Context, owners ...orchestrators.Owner) ([]swarm.Task, error) {
	tasks, err := d.engine.TaskList(ctx, swarm.TaskListOptions{Filters: d.nameFilter(d.ownerPrefixes(owners)...)})
	if err != nil {
		return nil, classify(err)
	}
	ours := tasks[:0]
	for _, task := range tasks {
		if d.owns(labelsOf(task)) {
			ours = append(ours, task)
		}
	}
	return ours, nil
}

func (d *Driver) ownerPrefixes(owners []orchestrators.Owner) []string {
	if len(owners) == 0 {
		return []string{d.servicePrefix()}
	}
	prefixes := make([]string, len(owners))
	for i, owner := range owners {
		prefixes[i] = d.servicePrefix() + string(owner) + "-"
	}
	return prefixes
}

// storedService is a service with the field that the SDK lacks.
type storedService struct {
	swarm.Service
	swapBytes *int64
}

func (d *Driver) findService(ctx context.Context, id orchestrators.WorkloadID) (storedService, error) {
	service, raw, err := d.engine.ServiceInspectWithRaw(ctx, d.servicePrefix()+string(id), swarm.ServiceInspectOptions{})
	if err != nil {
		return storedService{}, classify(err)
	}
	if !d.owns(service.Spec.Labels) {
		return storedService{}, notFound("service %s: %w", service.Spec.Name, errNotOwned)
	}
	swapBytes, err := swapBytesOf(raw)
	return storedService{service, swapBytes}, classify(err)
}

// updateService sends the task template back whole, since any difference would
// restart every task. An empty login keeps the service's own.
func (d *Driver) updateService(ctx context.Context, service storedService, encodedLogin string) error {
	_, err := d.engine.ServiceUpdate(withSwapBytes(ctx, service.swapBytes), service.ID, service.Version, service.Spec,
		swarm.ServiceUpdateOptions{EncodedRegistryAuth: encodedLogin})
	return classify(err)
}

func replicated(count int) (swarm.ServiceMode, error) {
	if count < 0 {
		return swarm.ServiceMode{}, orchestrators.Invalid("the count %d is negative", count)
	}
	return swarm.ServiceMode{Replicated: &swarm.ReplicatedService{Replicas: new(uint64(count))}}, nil
}
