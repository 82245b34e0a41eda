package swarm

import (
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/swarm"
)

const createOverlay = "docker network create --driver overlay --attachable --subnet 10.62.0.0/16 --label openfaas=true"

// overlay is the functions' network. It has at least one IPv4 subnet.
type overlay struct {
	id, name string
	subnets  []netip.Prefix
}

// findOverlay finds the network that a value of Config.Network means.
func (d *Driver) findOverlay(ctx context.Context, wanted string) (overlay, error) {
	networks, err := d.listNetworks(ctx)
	if err != nil {
		return overlay{}, err
	}
	return chooseOverlay(networks, wanted)
}

func (d *Driver) listNetworks(ctx context.Context) ([]network.Summary, error) {
	networks, err := d.engine.NetworkList(ctx, network.ListOptions{})
	if err == nil {
		// Without a leader the engine silently lists only its local networks.
		_, err = d.engine.SwarmInspect(ctx)
	}
	return networks, classify(err)
}

func chooseOverlay(networks []network.Summary, wanted string) (overlay, error) {
	var matches []network.Summary
	var names []string
	for _, n := range networks {
		if wanted == n.Name || wanted == n.ID || wanted == "" && n.Labels["openfaas"] == "true" {
			matches, names = append(matches, n), append(names, n.Name)
		}
	}
	switch {
	case len(matches) == 0 && wanted == "":
		return overlay{}, misconfigured("no network is labelled openfaas=true",
			"name an overlay in the setting network, or run `"+createOverlay+" openfaas`")
	case len(matches) == 0:
		return overlay{}, misconfigured(fmt.Sprintf("the network %q does not exist", wanted),
			"correct the setting network, or run `"+createOverlay+" "+wanted+"`")
	case len(matches) > 1:
		slices.Sort(names)
		return overlay{}, misconfigured("several networks could be the functions' ("+strings.Join(names, ", ")+")",
			"put the name or ID of one in the setting network")
	}
	match := matches[0]
	if match.Driver != "overlay" || match.Ingress {
		return overlay{}, misconfigured(fmt.Sprintf("the network %q is not an overlay that services can join", match.Name),
			"use one made by `"+createOverlay+" NAME`")
	}
	found := overlay{id: match.ID, name: match.Name}
	for _, pool := range match.IPAM.Config {
		if subnet, err := netip.ParsePrefix(pool.Subnet); err == nil && subnet.Addr().Is4() {
			found.subnets = append(found.subnets, subnet.Masked())
		}
	}
	if len(found.subnets) == 0 {
		return overlay{}, unavailable(fmt.Sprintf("the network %q has no IPv4 subnet yet", match.Name), "if this lasts, create it again with --subnet")
	}
	return found, nil
}

// isOnNetwork reports whether a service's tasks join the network. The engine stores a target as an ID.
func isOnNetwork(service swarm.Service, networkID string) bool {
	return slices.ContainsFunc(service.Spec.TaskTemplate.Networks, func(n swarm.NetworkAttachmentConfig) bool { return n.Target == networkID })
}
