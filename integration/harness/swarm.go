package harness

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/swarm"
)

const installationLabel = "com.openfaas.caravan.installation"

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
	var failures error
	for _, name := range []string{"provider", "queue", "queue-2", "queue-3"} {
		failures = errors.Join(failures, UnlessGone(s.manager.Engine.ServiceRemove(ctx, "openfaas_"+name)))
	}
	return failures
}

func (s swarmPlatform) uninstall(ctx context.Context) error {
	_, removeErr := s.manager.docker(ctx, "exec", "docker", "stack", "rm", Shipped)
	left, err := s.manager.docker(ctx, "exec", "sh", "-c", "docker ps -aq -f $0 && docker network ls -q -f $0", "label=com.docker.stack.namespace="+Shipped)
	if left != "" {
		return errors.Join(removeErr, fmt.Errorf("left: %q", left))
	}
	return err
}

func (swarmPlatform) emptyQueue(ctx context.Context, node *Node) error {
	_, err := node.docker(ctx, "exec", "sh", "-c", "rm -rf /var/lib/docker/volumes/openfaas_queue*/_data/*")
	return err
}

func (swarmPlatform) network() container.NetworkMode { return "openfaas" }

func (s swarmPlatform) connectProvider(node *Node, config *container.Config, host *container.HostConfig) {
	if node != s.manager {
		config.Env = append(config.Env, "DOCKER_HOST="+s.manager.EngineURL)
		return
	}
	config.User = "0"
	host.Binds = []string{"/var/run/docker.sock:/var/run/docker.sock"}
}

func (s swarmPlatform) workloads(ctx context.Context, installation, owner string) ([]Workload, error) {
	services, err := s.manager.Engine.ServiceList(ctx, swarm.ServiceListOptions{Filters: filters.NewArgs(
		filters.Arg("name", installation+"-"+owner+"-"))})
	var workloads []Workload
	for _, service := range services {
		w := Workload{Name: service.Spec.Name, Count: int(*service.Spec.Mode.Replicated.Replicas), Version: service.Version.Index}
		if service.PreviousSpec != nil {
			w.Previous = int(*service.PreviousSpec.Mode.Replicated.Replicas)
		}
		workloads = append(workloads, w)
	}
	return workloads, err
}

func (s swarmPlatform) scale(ctx context.Context, workload string, count int) error {
	service, _, err := s.manager.Engine.ServiceInspectWithRaw(ctx, workload, swarm.ServiceInspectOptions{})
	if err != nil {
		return err
	}
	service.Spec.Mode.Replicated.Replicas = new(uint64(count))
	_, err = s.manager.Engine.ServiceUpdate(ctx, service.ID, service.Version, service.Spec, swarm.ServiceUpdateOptions{})
	return err
}

func (s swarmPlatform) remove(ctx context.Context, workload string) error {
	return s.manager.Engine.ServiceRemove(ctx, workload)
}

// collectGarbage has nothing to do: Swarm removes a task with its slot.
func (swarmPlatform) collectGarbage(context.Context) error { return nil }

// swarmObject is a service, a config or a secret.
type swarmObject struct {
	swarm.Annotations
	remove func(ctx context.Context, name string) error
}

// objects lists services first, since Swarm keeps a config or secret that one uses.
func (s swarmPlatform) objects(ctx context.Context, matches func(string) bool) ([]swarmObject, error) {
	engine := s.manager.Engine
	services, servicesErr := engine.ServiceList(ctx, swarm.ServiceListOptions{})
	configs, configsErr := engine.ConfigList(ctx, swarm.ConfigListOptions{})
	secrets, secretsErr := engine.SecretList(ctx, swarm.SecretListOptions{})
	var all []swarmObject
	for _, service := range services {
		all = append(all, swarmObject{service.Spec.Annotations, engine.ServiceRemove})
	}
	for _, config := range configs {
		all = append(all, swarmObject{config.Spec.Annotations, engine.ConfigRemove})
	}
	for _, secret := range secrets {
		all = append(all, swarmObject{secret.Spec.Annotations, engine.SecretRemove})
	}
	all = slices.DeleteFunc(all, func(o swarmObject) bool { return !matches(o.Labels[installationLabel]) })
	return all, errors.Join(servicesErr, configsErr, secretsErr)
}

func (s swarmPlatform) stored(ctx context.Context, installation string) (names []string, err error) {
	objects, err := s.objects(ctx, func(name string) bool { return name == installation })
	for _, object := range objects {
		names = append(names, object.Name)
	}
	return names, err
}

func (s swarmPlatform) purge(ctx context.Context, matches func(string) bool) error {
	objects, failures := s.objects(ctx, matches)
	for _, object := range objects {
		failures = errors.Join(failures, UnlessGone(object.remove(ctx, object.Name)))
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

// RemoveNetwork removes an overlay, once the tasks on it have gone.
func (c *Cluster) RemoveNetwork(t T, name string) {
	t.Helper()
	ctx, cancel := cleanupContext()
	defer cancel()
	Eventually(t, Patience, "the network to go", func() error { return c.Main.Engine.NetworkRemove(ctx, name) })
}

// UnlessGone drops an engine's "not found".
func UnlessGone(err error) error {
	if errdefs.IsNotFound(err) {
		return nil
	}
	return err
}
