package harness

import (
	"context"
	"errors"
	"fmt"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/go-connections/nat"
)

const (
	installationLabel = "com.openfaas.caravan.installation"
	ownerLabel        = "com.openfaas.caravan.owner"
)

type swarmPlatform struct{ manager *Node }

// findProvider reads the ports that scripts/test-stack.yml publishes.
func (s swarmPlatform) findProvider(ctx context.Context) (providerURLs, error) {
	listed, err := s.manager.Engine.ContainerList(ctx, container.ListOptions{Filters: shippedProviders()})
	if err != nil {
		return providerURLs{}, err
	}
	if len(listed) == 0 {
		return providerURLs{}, errors.New("no provider is running")
	}
	urls := map[uint16]string{}
	for _, port := range listed[0].Ports { // the newest container comes first
		if port.IP == "0.0.0.0" {
			urls[port.PrivatePort] = fmt.Sprintf("http://%s:%d", s.manager.Address, port.PublicPort)
		}
	}
	return providerURLs{api: urls[8080], metrics: urls[9102]}, nil
}

func (s swarmPlatform) removeProvider(ctx context.Context) error {
	return unlessGone(s.manager.Engine.ServiceRemove(ctx, "openfaas_provider"))
}

func (s swarmPlatform) connectProvider(config *container.Config, host *container.HostConfig, ports ...string) (err error) {
	config.User = "0"
	host.Binds = []string{"/var/run/docker.sock:/var/run/docker.sock"}
	host.NetworkMode = "openfaas"
	var mappings []string
	for _, port := range ports {
		mappings = append(mappings, port+":"+port)
	}
	config.ExposedPorts, host.PortBindings, err = nat.ParsePortSpecs(mappings)
	return err
}

func (s swarmPlatform) workloads(ctx context.Context, installation, owner string) ([]Workload, error) {
	services, err := s.manager.Engine.ServiceList(ctx, swarm.ServiceListOptions{Filters: filters.NewArgs(
		filters.Arg("label", installationLabel+"="+installation), filters.Arg("label", ownerLabel+"="+owner))})
	var workloads []Workload
	for _, service := range services {
		workloads = append(workloads, Workload{
			Name: service.Spec.Name, Count: int(*service.Spec.Mode.Replicated.Replicas), Version: service.Version.Index,
		})
	}
	return workloads, err
}

// purge takes services first, since Swarm keeps a config or secret that one uses.
func (s swarmPlatform) purge(ctx context.Context, matches func(string) bool) error {
	engine := s.manager.Engine
	services, servicesErr := engine.ServiceList(ctx, swarm.ServiceListOptions{})
	configs, configsErr := engine.ConfigList(ctx, swarm.ConfigListOptions{})
	secrets, secretsErr := engine.SecretList(ctx, swarm.SecretListOptions{})
	failures := errors.Join(servicesErr, configsErr, secretsErr)
	remove := func(object swarm.Annotations, action func(context.Context, string) error) {
		if matches(object.Labels[installationLabel]) {
			failures = errors.Join(failures, unlessGone(action(ctx, object.Name)))
		}
	}
	for _, service := range services {
		remove(service.Spec.Annotations, engine.ServiceRemove)
	}
	for _, config := range configs {
		remove(config.Spec.Annotations, engine.ConfigRemove)
	}
	for _, secret := range secrets {
		remove(secret.Spec.Annotations, engine.SecretRemove)
	}
	return failures
}

func (s swarmPlatform) drain(ctx context.Context, node *Node, draining bool) error {
	found, _, err := s.manager.Engine.NodeInspectWithRaw(ctx, node.Name)
	if err != nil {
		return err
	}
	found.Spec.Availability = swarm.NodeAvailabilityActive
	if draining {
		found.Spec.Availability = swarm.NodeAvailabilityDrain
	}
	return s.manager.Engine.NodeUpdate(ctx, found.ID, found.Version, found.Spec)
}

func (s swarmPlatform) checkNode(ctx context.Context, node *Node) error {
	found, _, err := s.manager.Engine.NodeInspectWithRaw(ctx, node.Name)
	if err == nil && found.Status.State != swarm.NodeStateReady {
		return fmt.Errorf("the node is %s", found.Status.State)
	}
	return err
}

func unlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
