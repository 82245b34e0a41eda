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
	// Nomad checks a job's volumes against the token's policy before anything else.
	group := api.NewTaskGroup(d.groupName(), 0).AddTask(&api.Task{Name: taskName, Driver: "docker"})
	grant(group, orchestrators.Grants{Volumes: []orchestrators.Volume{volume}})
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

// findHostVolume returns the node that a replica must be kept on, if any.
func (d *Driver) findHostVolume(ctx context.Context, volume orchestrators.Volume) (string, error) {
	nodes, err := d.listVolumeNodes(ctx)
	if err != nil {
		return "", err
	}
	nodes = slices.DeleteFunc(nodes, func(n volumeNode) bool {
		return !n.has(volume) || volume.Node != "" && !strings.EqualFold(n.Name, volume.Node)
	})
	var names []string
	for _, node := range nodes {
		names = append(names, node.Name)
	}
	slices.Sort(names)
	switch pinned := !volume.Shared || volume.Node != ""; {
	case len(nodes) == 0:
		return "", orchestrators.Errorf(orchestrators.ErrNotFound, "there is no host volume %s on %s: make it with `nomad volume create`, or in the client's configuration",
			volume.Source, cmp.Or(volume.Node, "any client"))
	case pinned && len(nodes) > 1:
		return "", orchestrators.Invalid("volume %s: the clients %s each have one of that name: name its node, or mark it shared if they mount the same storage",
			volume.Source, strings.Join(names, " and "))
	case pinned:
		return names[0], d.checkVolumeNamespace(ctx, volume.Source, nodes[0].HostVolumes[volume.Source].ID)
	}
	return "", d.checkVolumeNamespace(ctx, volume.Source, nodes[0].HostVolumes[volume.Source].ID)
}

// checkVolumeNamespace tests a volume that was made through the API, and so has an ID. Only its own namespace's jobs can mount it.
func (d *Driver) checkVolumeNamespace(ctx context.Context, name, id string) error {
	if id == "" {
		return nil
	}
	_, err := get[struct{}](ctx, d.reads, "/v1/volume/host/"+url.PathEscape(id), nil)
	switch {
	case tokenRefused(err):
		return orchestrators.Invalid("volume %s: Nomad does not let the provider read it: %s", name, volumePolicyFix)
	case answerContains(err, "volume not found"):
		return orchestrators.Errorf(orchestrators.ErrNotFound, "the host volume %s is not in the Nomad namespace %q: make it there", name, d.namespace)
	}
	return classify("read the volume "+name, err)
}

// volumeNode is a listed node, with a field that the SDK leaves out.
type volumeNode struct {
	ID, Name    string
	HostVolumes map[string]struct{ ID string }
}

func (n volumeNode) has(volume orchestrators.Volume) bool {
	_, has := n.HostVolumes[volume.Source]
	return has
}

func (d *Driver) listVolumeNodes(ctx context.Context) ([]volumeNode, error) {
	nodes, err := get[[]volumeNode](ctx, d.reads, "/v1/nodes", nil)
	return nodes, classify("list nodes", err)
}

// withHostVolumes returns the nodes that have every host volume of those given.
func (d *Driver) withHostVolumes(ctx context.Context, nodes []*api.NodeListStub, volumes []orchestrators.Volume) ([]*api.NodeListStub, error) {
	if len(volumes) == 0 {
		return nodes, nil
	}
	all, err := d.listVolumeNodes(ctx)
	lacking := map[string]bool{}
	for _, node := range all {
		lacking[node.ID] = slices.ContainsFunc(volumes, func(v orchestrators.Volume) bool { return v.Type != orchestrators.CSIVolume && !node.has(v) })
	}
	return slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool { return lacking[node.ID] }), err
}
