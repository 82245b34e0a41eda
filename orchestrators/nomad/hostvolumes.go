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

// volumeNode is a listed node, with a field that the SDK leaves out. A volume has an ID if it was made through the API.
type volumeNode struct {
	ID, Name    string
	HostVolumes map[string]struct {
		ID       string
		ReadOnly bool
	}
}

// nodesWith returns the nodes that have the host volume, by name. There is at least one.
func (d *Driver) nodesWith(ctx context.Context, volume orchestrators.Volume) ([]volumeNode, error) {
	nodes, err := get[[]volumeNode](ctx, d.reads, "/v1/nodes", nil)
	if err != nil {
		return nil, classify("list nodes", err)
	}
	nodes = slices.DeleteFunc(nodes, func(node volumeNode) bool {
		_, has := node.HostVolumes[volume.Source]
		return !has || volume.Node != "" && !strings.EqualFold(node.Name, volume.Node)
	})
	if len(nodes) == 0 {
		return nil, orchestrators.Errorf(orchestrators.ErrNotFound,
			"there is no host volume %s on %s: make it with `nomad volume create`, or in the client's configuration", volume.Source, cmp.Or(volume.Node, "any client"))
	}
	slices.SortFunc(nodes, func(a, b volumeNode) int { return cmp.Compare(a.Name, b.Name) })
	return nodes, nil
}

// findHostVolume returns the node that a replica must be kept on, if any.
func (d *Driver) findHostVolume(ctx context.Context, volume orchestrators.Volume) (string, error) {
	nodes, err := d.nodesWith(ctx, volume)
	switch {
	case err != nil || volume.Shared && volume.Node == "":
		return "", err
	case len(nodes) > 1:
		return "", orchestrators.Invalid("volume %s: the clients %s and %s each have one of that name: name its node, or mark it shared if they mount the same storage",
			volume.Source, nodes[0].Name, nodes[1].Name)
	}
	return nodes[0].Name, nil
}

// withHostVolumes returns those of the nodes that have every host volume.
func (d *Driver) withHostVolumes(ctx context.Context, nodes []*api.NodeListStub, volumes []orchestrators.Volume) ([]*api.NodeListStub, error) {
	for _, volume := range volumes {
		if volume.Type == orchestrators.CSIVolume {
			continue
		}
		having, err := d.nodesWith(ctx, volume)
		if orchestrators.IgnoreNotFound(err) != nil {
			return nil, err
		}
		nodes = slices.DeleteFunc(nodes, func(node *api.NodeListStub) bool {
			return !slices.ContainsFunc(having, func(n volumeNode) bool { return n.ID == node.ID })
		})
	}
	return nodes, nil
}

// fitHostVolumes has a group ask for each host volume in a way that the volume allows. Nomad would place it nowhere otherwise.
func (d *Driver) fitHostVolumes(ctx context.Context, group *api.TaskGroup, volumes []orchestrators.Volume) error {
	for i, volume := range volumes {
		if volume.Type == orchestrators.CSIVolume {
			continue
		}
		nodes, err := d.nodesWith(ctx, volume)
		if err != nil {
			return err
		}
		onNode := nodes[0].HostVolumes[volume.Source]
		fits := volume.ReadOnly || !onNode.ReadOnly
		if onNode.ID != "" {
			if fits, err = d.chooseAccessMode(ctx, onNode.ID, group.Volumes[requestName(i)]); err != nil {
				return err
			}
		}
		if !fits {
			return orchestrators.Invalid("volume %s: Nomad does not let it be written to as a directory: mount it readOnly, or change the volume", volume.Source)
		}
	}
	return nil
}

// chooseAccessMode gives a request one that the volume has, and reports whether there was any.
// By default a volume has only a writer's, and then the task's own mount keeps it read-only.
func (d *Driver) chooseAccessMode(ctx context.Context, id string, request *api.VolumeRequest) (bool, error) {
	volume, err := get[api.HostVolume](ctx, d.reads, "/v1/volume/host/"+url.PathEscape(id), nil)
	switch {
	case tokenRefused(err):
		return false, orchestrators.Invalid("volume %s: Nomad does not let the provider read it: %s", request.Source, volumePolicyFix)
	case answerContains(err, "volume not found"):
		return false, orchestrators.Errorf(orchestrators.ErrNotFound, "the host volume %s is not in the Nomad namespace %q: make it there", request.Source, d.namespace)
	case err != nil:
		return false, classify("read the volume "+request.Source, err)
	}
	modes := []api.HostVolumeAccessMode{api.HostVolumeAccessModeSingleNodeMultiWriter, api.HostVolumeAccessModeSingleNodeWriter, api.HostVolumeAccessModeSingleNodeSingleWriter}
	if request.ReadOnly {
		modes = slices.Insert(modes, 0, api.HostVolumeAccessModeSingleNodeReader)
	}
	for _, mode := range modes {
		if slices.ContainsFunc(volume.RequestedCapabilities, func(c *api.HostVolumeCapability) bool {
			return c.AccessMode == mode && c.AttachmentMode == api.HostVolumeAttachmentModeFilesystem
		}) {
			request.AccessMode, request.ReadOnly = string(mode), mode == api.HostVolumeAccessModeSingleNodeReader
			return true, nil
		}
	}
	return false, nil
}
