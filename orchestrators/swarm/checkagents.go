package swarm

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	agentCheck = "usage"
	// agentKeyTemplate is filled in by Swarm.
	agentKeyTemplate = "{{.Service.ID}}"
	withoutAgent     = ", so there are no CPU or memory figures, scale.type=cpu does not scale, and an out-of-memory kill reads as an exit code"
)

// examineAgents goes by what Swarm says, since doctor need not be on the agents' network.
func (d *Driver) examineAgents(ctx context.Context, nodes nodesByID) orchestrators.Finding {
	services, err := d.engine.ServiceList(ctx, swarm.ServiceListOptions{})
	if err != nil {
		return failed(agentCheck, classify(err))
	}
	i := slices.IndexFunc(services, func(s swarm.Service) bool { return s.Spec.Labels[agentLabel] == d.config.Installation })
	if i < 0 {
		return orchestrators.Warning(agentCheck, "no agent runs"+withoutAgent,
			"deploy the service agent of the shipped stack, with the label "+agentLabel+"="+d.config.Installation)
	}
	agent, name := services[i], services[i].Spec.Name
	if strings.ReplaceAll(settingOf(agent, "agent_key"), " ", "") != agentKeyTemplate {
		return orchestrators.Warning(agentCheck, name+" refuses the providers' key"+withoutAgent, `set agent_key: "`+agentKeyTemplate+`" in its environment`)
	}
	networks := agent.Spec.TaskTemplate.Networks
	if len(networks) != 1 {
		return orchestrators.Warning(agentCheck, fmt.Sprintf("%s is on %d networks, so providers may not reach it", name, len(networks)),
			"put it on one network, which it shares with the providers alone")
	}
	for _, service := range services {
		if d.isProvider(service) && !isOnNetwork(service, networks[0].Target) {
			return orchestrators.Warning(agentCheck, service.Spec.Name+" is not on the network of "+name+withoutAgent, "add that network to its own in the stack")
		}
	}
	running, err := d.runningAgents(ctx, services[i:i+1])
	if err != nil {
		return failed(agentCheck, err)
	}
	lacking := nodes.hostnames(func(n swarm.Node) bool { return isSchedulable(n) && !running[n.ID].Addr.IsValid() })
	if len(lacking) > 0 {
		return orchestrators.Warning(agentCheck, "no agent runs on "+strings.Join(lacking, ", ")+withoutAgent,
			"`docker service ps --no-trunc "+name+"` and `docker service logs "+name+"` say why")
	}
	return orchestrators.Passed(agentCheck, name+" runs on every node that takes replicas")
}
