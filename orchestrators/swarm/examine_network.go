package swarm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// fewAddresses is less than a burst of wakes or a few rollouts may need.
	fewAddresses = 64
	// namesShown bounds a list of services in a finding.
	namesShown = 5
	// defaultInstallation is that of a provider that sets none.
	defaultInstallation = "openfaas"
)

func (d *Driver) examineNetwork(ctx context.Context, nodeCount int) []orchestrators.Finding {
	network, err := d.findOverlay(ctx, d.config.Network)
	if err != nil {
		return []orchestrators.Finding{failed("network", err)}
	}
	found := orchestrators.Passed("network", fmt.Sprintf("the overlay %s, %s", network.name, network.subnets))
	tasks, taskErr := d.engine.TaskList(ctx, swarm.TaskListOptions{})
	services, serviceErr := d.engine.ServiceList(ctx, swarm.ServiceListOptions{})
	if err := errors.Join(taskErr, serviceErr); err != nil {
		return []orchestrators.Finding{found, failed("addresses", classify(err))}
	}
	findings := []orchestrators.Finding{found, d.examineFunctionNetwork(network, services)}
	for _, service := range services {
		if d.isProvider(service) {
			findings = append(findings, d.examineProviderNetwork(ctx, network, service))
		}
	}
	return append(findings, examineAddresses(network, tasks, services, nodeCount))
}

func (d *Driver) examineFunctionNetwork(network overlay, services []swarm.Service) orchestrators.Finding {
	const check = "function network"
	var off []string
	for _, service := range services {
		if _, named := d.workloadID(service.Spec.Name); named && d.owns(service.Spec.Labels) && !isOnNetwork(service, network.id) {
			off = append(off, service.Spec.Name)
		}
	}
	if len(off) == 0 {
		return orchestrators.Passed(check, "no function is on another network than "+network.name)
	}
	slices.Sort(off)
	if more := len(off) - namesShown; more > 0 {
		off = append(off[:namesShown], fmt.Sprintf("and %d more", more))
	}
	return orchestrators.Failure(check, "on another network than "+network.name+": "+strings.Join(off, ", "),
		"run the provider on "+network.name+", which moves them there, or correct the setting network")
}

// examineProviderNetwork goes by the provider's own setting, which doctor may not have been given.
func (d *Driver) examineProviderNetwork(ctx context.Context, examined overlay, provider swarm.Service) orchestrators.Finding {
	const check = "provider network"
	name := provider.Spec.Name
	network, err := d.findOverlay(ctx, settingOf(provider, "network"))
	switch {
	case err != nil:
		finding := failed(check, err)
		finding.Detail = "with the settings of " + name + ", " + finding.Detail
		return finding
	case !isOnNetwork(provider, network.id):
		return orchestrators.Failure(check, name+" is not on its functions' network "+network.name+", so it cannot reach them",
			"add "+network.name+" to its networks in the stack, or correct its setting network")
	case network.id != examined.id:
		return orchestrators.Warning(check, name+" uses the network "+network.name+", not "+examined.name, "run doctor with --network "+network.name)
	}
	return orchestrators.Passed(check, name+" is on "+network.name)
}

// isProvider reports whether a service has the settings of a provider of this installation.
func (d *Driver) isProvider(service swarm.Service) bool {
	return service.Spec.Labels[ownerLabel] == "" && strings.EqualFold(settingOf(service, "orchestrator"), "swarm") &&
		strings.EqualFold(cmp.Or(settingOf(service, "installation"), defaultInstallation), d.config.Installation)
}

// settingOf returns a provider's setting, from its flag or else its variable.
func settingOf(service swarm.Service, name string) (value string) {
	process := service.Spec.TaskTemplate.ContainerSpec
	if process == nil {
		return ""
	}
	for _, variable := range process.Env {
		if text, ok := strings.CutPrefix(variable, name+"="); ok {
			value = text
		}
	}
	words := slices.Concat(process.Command, process.Args)
	for i, word := range words {
		if text, ok := strings.CutPrefix(word, "--"+name+"="); ok {
			value = text
		} else if word == "--"+name && i+1 < len(words) {
			value = words[i+1]
		}
	}
	return strings.TrimSpace(value)
}

// examineAddresses estimates: it allows for every node joining the network, and
// does not see containers that were attached by hand.
func examineAddresses(network overlay, tasks []swarm.Task, services []swarm.Service, nodeCount int) orchestrators.Finding {
	size, used := 0, nodeCount
	for _, subnet := range network.subnets {
		size += 1<<(32-subnet.Bits()) - 3 // The network's own, its gateway's and the broadcast address.
	}
	for _, task := range tasks {
		for _, attachment := range task.NetworksAttachments {
			if attachment.Network.ID == network.id && !isFinal(task.Status.State) {
				used++
			}
		}
	}
	for _, service := range services {
		for _, address := range service.Endpoint.VirtualIPs {
			if address.NetworkID == network.id {
				used++
			}
		}
	}
	free := max(0, size-used)
	detail := fmt.Sprintf("about %d of %d addresses are free, and each replica takes one", free, size)
	fix := "move to a larger overlay, such as one made by `" + createOverlay + " NAME`"
	switch {
	case free == 0:
		return failed("addresses", unavailable(detail, fix))
	case free < fewAddresses:
		return orchestrators.Warning("addresses", detail, fix)
	}
	return orchestrators.Passed("addresses", detail)
}
