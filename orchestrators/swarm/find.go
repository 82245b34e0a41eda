package swarm

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// FindNetwork implements orchestrators.Finder.
func (d *Driver) FindNetwork(ctx context.Context, name string) error {
	_, err := d.networkID(ctx, name)
	return err
}

func (d *Driver) networkID(ctx context.Context, name string) (string, error) {
	networks, err := d.listNetworks(ctx)
	if err != nil {
		return "", err
	}
	named := func(n network.Summary) bool { return n.Name == name }
	if i := slices.IndexFunc(networks, func(n network.Summary) bool { return named(n) && n.Driver == "overlay" && !n.Ingress }); i >= 0 {
		return networks[i].ID, nil
	}
	if slices.ContainsFunc(networks, named) {
		return "", orchestrators.Invalid("the network %s is not an overlay that services can join: name one made with --driver overlay", name)
	}
	return "", notFound("the network %s does not exist: name one that `docker network ls` lists, where a stack's are called STACK_NAME", name)
}

// joinNetworks attaches a task to more networks. Swarm never starts one that has the same network twice.
func (d *Driver) joinNetworks(ctx context.Context, task *swarm.TaskSpec, names []string) error {
	for _, name := range names {
		id, err := d.networkID(ctx, name)
		if err != nil {
			return err
		}
		if !slices.ContainsFunc(task.Networks, func(n swarm.NetworkAttachmentConfig) bool { return n.Target == id }) {
			task.Networks = append(task.Networks, swarm.NetworkAttachmentConfig{Target: id})
		}
	}
	return nil
}

// FindVolume implements orchestrators.Finder. A node makes a volume that it lacks, so only the node can be missing.
func (d *Driver) FindVolume(ctx context.Context, volume orchestrators.Volume) (orchestrators.FoundVolume, error) {
	found := orchestrators.FoundVolume{Node: volume.Node}
	if err := checkVolume(volume); err != nil {
		return found, err
	}
	nodes, err := d.listNodes(ctx)
	if err != nil {
		return found, err
	}
	if volume.Node == "" {
		if len(nodes) == 1 || volume.Driver != "" || len(volume.Options) > 0 {
			return found, nil
		}
		return found, d.checkMadeShared(ctx, volume.Source)
	}

	named := slices.DeleteFunc(slices.Collect(maps.Values(nodes)), func(n swarm.Node) bool { return !strings.EqualFold(n.Description.Hostname, volume.Node) })
	if len(named) == 0 {
		return found, notFound("volume %s: no node is called %s: use a host name that `docker node ls` lists", volume.Source, volume.Node)
	}
	if len(named) > 1 {
		return found, orchestrators.Invalid("volume %s: %d nodes are called %s: rename one, or run `docker node rm` on those that are gone", volume.Source, len(named), volume.Node)
	}
	found.NodeID = named[0].ID
	info, err := d.engine.Info(ctx)
	if err != nil {
		return found, classify(err)
	}
	if info.Swarm.NodeID != named[0].ID {
		found.Doubt = fmt.Sprintf("a manager cannot see whether %s has it; if not, it starts empty", volume.Node)
		found.Fix = fmt.Sprintf("if it should hold data already, run `docker volume inspect %s` there", volume.Source)
		return found, nil
	}
	if _, err = d.engine.VolumeInspect(ctx, volume.Source); isNotFound(classify(err)) {
		found.Doubt, found.Fix = volume.Node+" does not have it yet, so it starts empty", "if it should hold data already, check its name in `docker volume ls`"
		return found, nil
	}
	return found, classify(err)
}

// checkMadeShared takes this node's volume as the sign that the operator has made one on shared storage on every node.
func (d *Driver) checkMadeShared(ctx context.Context, name string) error {
	made, err := d.engine.VolumeInspect(ctx, name)
	if err = classify(err); isNotFound(err) || err == nil && made.Driver == "local" && len(made.Options) == 0 {
		return orchestrators.Invalid("volume %s: each node would have its own, with different files: "+
			"name its node, or give the driver or options of storage that all nodes reach", name)
	}
	return err
}

// FindService implements orchestrators.Finder.
func (d *Driver) FindService(_ context.Context, name string) (orchestrators.Service, error) {
	return orchestrators.Service{}, orchestrators.Invalid("services: only Nomad has a registry: on Swarm, put the network of %s in networks, and call it by its name", name)
}
