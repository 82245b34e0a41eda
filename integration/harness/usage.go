package harness

import (
	"encoding/json"
	"fmt"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// Agents are those of one installation.
type Agents struct {
	cluster *Cluster
	// Service is empty on Nomad.
	Service string
}

// StartAgents gives an installation of the test's own what the shipped stack has, but on the
// functions' network, where its providers are. It waits until they run. Nomad needs none.
func (c *Cluster) StartAgents(t T, installation string) *Agents {
	t.Helper()
	if c.Orchestrator != Swarm {
		return &Agents{cluster: c}
	}
	a := &Agents{cluster: c, Service: installation + "_agent"}
	_, err := c.Main.Engine.ServiceCreate(t.Context(), swarm.ServiceSpec{
		Annotations: swarm.Annotations{Name: a.Service, Labels: map[string]string{installationLabel: installation, "com.openfaas.caravan.agent": installation}},
		Mode:        swarm.ServiceMode{Global: &swarm.GlobalService{}},
		TaskTemplate: swarm.TaskSpec{
			ContainerSpec: &swarm.ContainerSpec{
				Image: c.providerImage, Args: []string{"agent"}, Env: []string{"agent_key={{.Service.ID}}"},
				ReadOnly: true, CapabilityDrop: []string{"ALL"}, Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
				Mounts: []mount.Mount{{Type: mount.TypeBind, Source: "/sys/fs/cgroup", Target: "/host/cgroup", ReadOnly: true}},
			},
			Networks: []swarm.NetworkAttachmentConfig{{Target: string(c.platform.network())}},
		},
		EndpointSpec: &swarm.EndpointSpec{Mode: swarm.ResolutionModeDNSRR},
	}, swarm.ServiceCreateOptions{})
	must.OK(t, err)
	for _, node := range []*Node{c.Main, c.Second} {
		a.On(t, node).PrintedAt(t, "ready")
	}
	return a
}

// On returns a Swarm node's agent, once it runs.
func (a *Agents) On(t T, node *Node) (agent *Process) {
	t.Helper()
	Eventually(t, Patience, "the agent on "+node.Name, func() error {
		tasks, err := a.cluster.Main.Engine.TaskList(t.Context(), swarm.TaskListOptions{
			Filters: filters.NewArgs(filters.Arg("service", a.Service), filters.Arg("node", node.Name)),
		})
		must.OK(t, err)
		var states []swarm.TaskStatus
		for _, task := range tasks {
			if states = append(states, task.Status); task.Status.State == swarm.TaskStateRunning {
				agent = &Process{node: node, containerID: task.Status.ContainerStatus.ContainerID}
				return nil
			}
		}
		return fmt.Errorf("its tasks are %+v", states)
	})
	return agent
}

// URL is where functions and providers reach a Swarm node's agent.
func (a *Agents) URL(t T, node *Node) string {
	t.Helper()
	return "http://" + a.On(t, node).Inspect(t).NetworkSettings.Networks[string(a.cluster.platform.network())].IPAddress + ":9102"
}

// Usage is the reply to ?usage=1&replicas=1.
type Usage struct {
	Usage          *report.Usage
	ReplicaDetails []report.Replica
}

// Usage reads what the function and each of its replicas use.
func (f *Function) Usage(t T) Usage {
	t.Helper()
	return Decode[Usage](t, f.Client.Get(t, f.StatusPath()+"&usage=1&replicas=1"))
}

// DockerStats returns the figures that `docker stats --no-stream` shows for the container. It takes about two seconds.
func (c Container) DockerStats(t T) report.Usage {
	t.Helper()
	reply, err := c.Node.Engine.ContainerStats(t.Context(), c.ID, false)
	must.OK(t, err)
	defer reply.Body.Close()
	var stats container.StatsResponse
	must.OK(t, json.NewDecoder(reply.Body).Decode(&stats))
	used := time.Duration(stats.CPUStats.CPUUsage.TotalUsage - stats.PreCPUStats.CPUUsage.TotalUsage)
	// The first is cgroup v1's name, and the second v2's.
	inactive := max(stats.MemoryStats.Stats["total_inactive_file"], stats.MemoryStats.Stats["inactive_file"])
	return report.Usage{MilliCPU: 1000 * used.Seconds() / stats.Read.Sub(stats.PreRead).Seconds(), MemoryBytes: int64(stats.MemoryStats.Usage - inactive)}
}
