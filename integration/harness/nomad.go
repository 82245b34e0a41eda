package harness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/hashicorp/nomad/api"
)

const (
	shippedJob = "faas-caravan"
	relayJob   = "faas-caravan-relay"
)

type nomadPlatform struct {
	client *api.Client
	main   *Node
}

func newNomadPlatform(main *Node) (nomadPlatform, error) {
	client, err := api.NewClient(api.DefaultConfig())
	return nomadPlatform{client, main}, err
}

// NomadClient returns a client with the management token, for tests that are about Nomad alone.
func (c *Cluster) NomadClient() *api.Client { return c.platform.(nomadPlatform).client }

func reading(ctx context.Context) *api.QueryOptions { return new(api.QueryOptions).WithContext(ctx) }

func writing(ctx context.Context) *api.WriteOptions { return new(api.WriteOptions).WithContext(ctx) }

func (n nomadPlatform) findProvider(ctx context.Context) (providerURLs, error) {
	services, _, err := n.client.Services().Get("faas-caravan", reading(ctx))
	if err != nil {
		return providerURLs{}, err
	}
	var newest *api.ServiceRegistration
	for _, service := range services {
		if service.Address == n.main.Address && (newest == nil || service.CreateIndex > newest.CreateIndex) {
			newest = service
		}
	}
	if newest == nil {
		return providerURLs{}, errors.New("no provider is registered")
	}
	return providerURLs{
		api:     "http://" + newest.Address + ":8081",
		metrics: fmt.Sprintf("http://%s:%d", newest.Address, newest.Port),
	}, nil
}

func (n nomadPlatform) removeProvider(ctx context.Context) error {
	// A job that is purged would wait out its shutdown_delay.
	_, _, err := n.client.Jobs().DeregisterOpts(relayJob, &api.DeregisterOptions{NoShutdownDelay: true}, writing(ctx))
	return errors.Join(err, n.purgeJobs(ctx, func(id string) bool { return id == shippedJob }))
}

func (n nomadPlatform) uninstall(ctx context.Context) error {
	if err := n.removeProvider(ctx); err != nil {
		return err
	}
	left, err := n.main.Engine.ContainerList(ctx, container.ListOptions{Filters: shippedQueues()})
	if len(left) > 0 {
		return errors.New("the queue still runs")
	}
	return errors.Join(err, n.collectGarbage(ctx))
}

func (nomadPlatform) emptyQueue(ctx context.Context, node *Node) error {
	_, err := node.docker(ctx, "exec", "sh", "-c", "rm -rf /var/lib/nomad/host_volumes/*/*")
	return err
}

func (nomadPlatform) network() container.NetworkMode { return "host" }

func (n nomadPlatform) connectProvider(node *Node, config *container.Config, _ *container.HostConfig) {
	config.Env = append(config.Env, passOn("NOMAD_ADDR", "NOMAD_TOKEN", "NOMAD_NAMESPACE")...)
	config.Env = append(config.Env, "advertise_address="+node.Address, "gateway_address="+n.main.Address)
}

func (n nomadPlatform) workloads(ctx context.Context, installation, owner string) ([]Workload, error) {
	query := reading(ctx)
	query.Prefix = installation + "-" + owner + "-"
	stubs, _, err := n.client.Jobs().List(query)
	if err != nil {
		return nil, err
	}
	var workloads []Workload
	for _, stub := range stubs {
		newestFirst, _, _, err := n.client.Jobs().Versions(stub.ID, false, reading(ctx))
		var refusal api.UnexpectedResponseError
		if errors.As(err, &refusal) && refusal.StatusCode() == http.StatusNotFound {
			continue
		} else if err != nil {
			return nil, err
		}
		w := Workload{Name: stub.ID, Count: *newestFirst[0].TaskGroups[0].Count, Version: *newestFirst[0].JobModifyIndex}
		if len(newestFirst) > 1 {
			w.Previous = *newestFirst[1].TaskGroups[0].Count
		}
		workloads = append(workloads, w)
	}
	return workloads, nil
}

func (n nomadPlatform) scale(ctx context.Context, workload string, count int) error {
	job, _, err := n.client.Jobs().Info(workload, reading(ctx))
	if err == nil {
		_, _, err = n.client.Jobs().Scale(workload, *job.TaskGroups[0].Name, &count, "", false, nil, writing(ctx))
	}
	return err
}

func (n nomadPlatform) remove(ctx context.Context, workload string) error {
	_, _, err := n.client.Jobs().DeregisterOpts(workload, &api.DeregisterOptions{Purge: true, NoShutdownDelay: true}, writing(ctx))
	return err
}

func (n nomadPlatform) collectGarbage(context.Context) error {
	return n.client.System().GarbageCollect()
}

func (n nomadPlatform) stored(ctx context.Context, installation string) (names []string, err error) {
	variables, _, variablesErr := n.client.Variables().List(reading(ctx))
	jobs, _, jobsErr := n.client.Jobs().List(reading(ctx))
	for _, variable := range variables {
		if installationOfVariable(variable.Path) == installation {
			names = append(names, variable.Path)
		}
	}
	for _, job := range jobs {
		if installationOfJob(job.ID) == installation {
			names = append(names, job.ID)
		}
	}
	return names, errors.Join(variablesErr, jobsErr)
}

func (n nomadPlatform) purge(ctx context.Context, matches func(string) bool) error {
	variables, _, failures := n.client.Variables().List(reading(ctx))
	for _, variable := range variables {
		if matches(installationOfVariable(variable.Path)) {
			_, err := n.client.Variables().Delete(variable.Path, writing(ctx))
			failures = errors.Join(failures, err)
		}
	}
	return errors.Join(failures, n.purgeJobs(ctx, func(id string) bool { return matches(installationOfJob(id)) }))
}

func (n nomadPlatform) purgeJobs(ctx context.Context, matches func(id string) bool) error {
	jobs, _, failures := n.client.Jobs().List(reading(ctx))
	for _, job := range jobs {
		if matches(job.ID) {
			failures = errors.Join(failures, n.remove(ctx, job.ID))
		}
	}
	return failures
}

// installationOfJob reads an ID of the form INSTALLATION-SLUG-HASH-NUMBER.
func installationOfJob(id string) string {
	parts := strings.Split(id, "-")
	return strings.Join(parts[:max(len(parts)-3, 0)], "-")
}

func installationOfVariable(path string) string {
	parts := strings.Split(path, "/")
	switch {
	case len(parts) > 1 && parts[0] == "faas-caravan":
		return parts[1]
	case strings.HasPrefix(path, "nomad/jobs/"):
		return installationOfJob(parts[2])
	}
	return ""
}

func (n nomadPlatform) findNode(ctx context.Context, node *Node) (*api.NodeListStub, error) {
	nodes, _, err := n.client.Nodes().List(reading(ctx))
	if err != nil {
		return nil, err
	}
	for _, found := range nodes {
		if found.Name == node.Name {
			return found, nil
		}
	}
	return nil, fmt.Errorf("%s is no Nomad client", node.Name)
}

func (n nomadPlatform) drain(ctx context.Context, node *Node, draining bool) error {
	found, err := n.findNode(ctx, node)
	if err != nil {
		return err
	}
	var drain *api.DrainSpec
	if draining {
		drain = &api.DrainSpec{Deadline: longestCall}
	}
	_, err = n.client.Nodes().UpdateDrain(found.ID, drain, !draining, writing(ctx))
	return err
}

func (n nomadPlatform) checkNode(ctx context.Context, node *Node) error {
	if node.Engine == nil {
		node = n.main // the server is back once it can answer for a client
	}
	found, err := n.findNode(ctx, node)
	if err != nil {
		return err
	}
	if docker := found.Drivers["docker"]; found.Status != api.NodeStatusReady || docker == nil || !docker.Healthy {
		return fmt.Errorf("the node is %s, and its Docker driver %+v", found.Status, docker)
	}
	return nil
}
