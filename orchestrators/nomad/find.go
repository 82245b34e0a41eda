package nomad

import (
	"cmp"
	"context"
	"net/url"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const volumePolicyFix = "give the provider the policy in deploy/nomad/volumes-policy.hcl as well"

// FindNetwork implements [orchestrators.Finder].
func (d *Driver) FindNetwork(context.Context, string) error { return errNetworks }

// FindService implements [orchestrators.Finder]. A name is NAMESPACE/NAME, or is
// in the namespace "default": the functions' own should hold no other job.
func (d *Driver) FindService(ctx context.Context, name string) (orchestrators.Service, error) {
	namespace, service, qualified := strings.Cut(name, "/")
	if !qualified {
		namespace, service = api.DefaultNamespace, name
	}
	instances, err := get[[]api.ServiceRegistration](ctx, d.reads, "/v1/service/"+url.PathEscape(service), &api.QueryOptions{Namespace: namespace})
	switch {
	case tokenRefused(err) && !d.hasIdentity:
		return orchestrators.Service{}, orchestrators.Invalid("the Nomad token may not read the service %s: give it read-job in namespace %q", service, namespace)
	case err != nil:
		return orchestrators.Service{}, classify("read the service "+name, err)
	case len(instances) == 0:
		return orchestrators.Service{}, orchestrators.Errorf(orchestrators.ErrNotFound,
			`no service %s is registered in the Nomad namespace %q: start its job, with provider = "nomad" in its service block, or write NAMESPACE/%[1]s`, service, namespace)
	}
	// A registration can outlive its task, but then its successor's is the later one.
	last := slices.MaxFunc(instances, func(a, b api.ServiceRegistration) int {
		return cmp.Or(cmp.Compare(a.CreateIndex, b.CreateIndex), cmp.Compare(a.ID, b.ID))
	})
	return orchestrators.Service{Name: name, Host: last.Address, Port: last.Port}, nil
}

// FindVolume implements [orchestrators.Finder].
func (d *Driver) FindVolume(ctx context.Context, volume orchestrators.Volume) (found orchestrators.FoundVolume, err error) {
	if err := checkVolume(volume); err != nil {
		return found, err
	}
	if volume.Type == orchestrators.CSIVolume {
		found.Node, err = volume.Node, d.findCSIVolume(ctx, volume.Source)
	} else {
		found.Node, err = d.findHostVolume(ctx, volume)
	}
	if err != nil {
		return found, err
	}
	group := api.NewTaskGroup(d.groupName(), 0).AddTask(&api.Task{Name: taskName, Driver: "docker"})
	grant(group, orchestrators.Grants{Volumes: []orchestrators.Volume{volume}})
	if err := d.fitHostVolumes(ctx, group, []orchestrators.Volume{volume}); err != nil {
		return found, err
	}
	// Nomad checks a job's volumes against the token's policy before it looks at the index.
	if err = d.tryRegister(ctx, group); tokenRefused(err) {
		return found, orchestrators.Invalid("volume %s: Nomad does not let the provider mount it: %s", volume.Source, volumePolicyFix)
	}
	return found, classifySubmission("mount the volume "+volume.Source, err)
}

// tryRegister submits a job on a condition that cannot hold, and returns any other objection.
func (d *Driver) tryRegister(ctx context.Context, group *api.TaskGroup) error {
	job := jobWithPlacement(d.jobPrefix()+dryRunName, orchestrators.WorkloadSpec{}).AddTaskGroup(group)
	_, _, err := d.writes.Jobs().EnforceRegister(job, unreachableIndex, writeOptions(ctx))
	if answerContains(err, api.RegisterEnforceIndexErrPrefix) {
		return nil
	}
	return err
}

func (d *Driver) findCSIVolume(ctx context.Context, id string) error {
	_, err := get[struct{}](ctx, d.reads, "/v1/volume/csi/"+url.PathEscape(id), nil)
	switch {
	case tokenRefused(err):
		return orchestrators.Invalid("volume %s: Nomad does not let the provider read it: %s", id, volumePolicyFix)
	case answerContains(err, "volume not found"):
		return orchestrators.Errorf(orchestrators.ErrNotFound, "there is no CSI volume %s in the Nomad namespace %q: create or register it there", id, d.namespace)
	}
	return classify("read the volume "+id, err)
}
