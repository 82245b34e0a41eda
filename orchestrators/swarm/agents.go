package swarm

import (
	"cmp"
	"context"
	"net/http"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// agentLabel marks the service of an installation's agents. Its value is the installation.
	agentLabel       = labelPrefix + "agent"
	defaultAgentPort = "9102"
	// agentListLife is how long an agent that has started or moved may go unnoticed, once it is needed.
	agentListLife = 3 * time.Second
)

// agents finds the agent of each node. A manager cannot see into a worker's containers itself.
type agents struct {
	transport http.RoundTripper
	list      atomic.Pointer[agentList]
}

type agentList struct {
	at     time.Time
	byNode map[string]protocol.Client
}

func newAgents() *agents {
	return &agents{transport: &http.Transport{MaxConnsPerHost: 4, IdleConnTimeout: time.Minute, DisableCompression: true}}
}

// askAgent calls ask with a node's agent. The list of agents is read again only after it has let a caller down.
func (d *Driver) askAgent(ctx context.Context, nodeID string, ask func(protocol.Client) error) error {
	askFrom := func(list *agentList) error {
		agent, found := list.byNode[nodeID]
		if !found {
			return orchestrators.Errorf(orchestrators.ErrNotFound, "no agent runs there: `faas-caravan doctor` says why")
		}
		if err := ask(agent); err != nil {
			return orchestrators.Errorf(orchestrators.ErrUnavailable, "cannot ask its agent at %s: %w", agent.Addr, err)
		}
		return nil
	}
	if list := d.agents.list.Load(); list != nil {
		err := askFrom(list)
		if err == nil || time.Since(list.at) < agentListLife {
			return err
		}
		if ctx.Err() != nil {
			// An address that has gone is silent, and leaves this caller no time.
			d.agents.list.CompareAndSwap(list, nil)
			return err
		}
	}
	services, err := d.listAgentServices(ctx)
	if err != nil {
		return err
	}
	byNode, err := d.runningAgents(ctx, services)
	if err != nil {
		return err
	}
	list := &agentList{at: time.Now(), byNode: byNode}
	d.agents.list.Store(list)
	return askFrom(list)
}

func (d *Driver) listAgentServices(ctx context.Context) ([]swarm.Service, error) {
	services, err := d.engine.ServiceList(ctx, swarm.ServiceListOptions{Filters: filters.NewArgs(filters.Arg("label", agentLabel+"="+d.config.Installation))})
	return services, classify(err)
}

// runningAgents returns the services' agents by node. An agent's key is its service's ID,
// which only those who may use the Swarm's API can learn, and which opens nothing else.
func (d *Driver) runningAgents(ctx context.Context, services []swarm.Service) (map[string]protocol.Client, error) {
	byNode := map[string]protocol.Client{}
	for _, service := range services {
		tasks, err := d.engine.TaskList(ctx, swarm.TaskListOptions{Filters: filters.NewArgs(filters.Arg("service", service.ID), filters.Arg("desired-state", "running"))})
		if err != nil {
			return nil, classify(err)
		}
		for _, task := range tasks {
			addr := withPort(addressOf(task, ""), cmp.Or(settingOf(service, "metrics_port"), defaultAgentPort))
			if task.Status.State == swarm.TaskStateRunning && addr.IsValid() {
				byNode[task.NodeID] = protocol.Client{Transport: d.agents.transport, Addr: addr, Key: service.ID}
			}
		}
	}
	return byNode, nil
}

// Usage implements orchestrators.Meter.
func (d *Driver) Usage(ctx context.Context, replicas []orchestrators.Replica) (map[orchestrators.ReplicaID]orchestrators.Usage, error) {
	if len(replicas) == 0 {
		return nil, nil
	}
	containers := make([]string, len(replicas))
	for i, replica := range replicas {
		containers[i] = replica.Container
	}
	var figures map[string]protocol.Usage
	err := d.askAgent(ctx, replicas[0].NodeID, func(agent protocol.Client) (err error) {
		figures, err = agent.Usage(ctx, containers)
		return err
	})
	usage := make(map[orchestrators.ReplicaID]orchestrators.Usage, len(figures))
	for _, replica := range replicas {
		if figure, found := figures[replica.Container]; found {
			usage[replica.ID] = orchestrators.Usage(figure)
		}
	}
	return usage, err
}
