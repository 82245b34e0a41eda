package swarm

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/api/types/system"
	"github.com/docker/docker/api/types/versions"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	oldestRelease, startIntervalRelease = 20, 25
	// fewAddresses is less than a burst of wakes or a few rollouts may need.
	fewAddresses = 64
	// enoughHistory is Swarm's default. A slot's current task is one of them.
	enoughHistory = 5
)

// Examine implements orchestrators.Driver. It stops at a failure that hides the later checks.
func (d *Driver) Examine(ctx context.Context) []orchestrators.Finding {
	info, err := d.engine.Info(ctx)
	if err != nil {
		return []orchestrators.Finding{failed("engine", d.unreachable(err))}
	}
	findings := []orchestrators.Finding{examineEngine(info, d.engine.ClientVersion())}
	if err := checkManager(info); err != nil {
		return append(findings, failed("manager", err))
	}
	nodes, err := d.listNodes(ctx)
	if err != nil {
		return append(findings, failed("manager", err))
	}
	findings = append(findings, examineManagers(info, nodes), examineNodes(nodes), examineNodeVersions(nodes))
	findings = append(findings, d.examineNetwork(ctx, len(nodes))...)
	if cluster := info.Swarm.Cluster; cluster != nil && cluster.Spec.Orchestration.TaskHistoryRetentionLimit != nil {
		findings = append(findings, examineHistory(*cluster.Spec.Orchestration.TaskHistoryRetentionLimit))
	}
	return append(findings, examineLogDriver(info), examineLimits(info))
}

func failed(check string, err error) orchestrators.Finding {
	p := problem{detail: err.Error(), fix: "check that `docker node ls` works with the same DOCKER_* settings"}
	errors.As(err, &p)
	return orchestrators.Failure(check, p.detail, p.fix)
}

func examineEngine(info system.Info, api string) orchestrators.Finding {
	if err := checkVersion(info, api); err != nil {
		return failed("engine", err)
	}
	detail := fmt.Sprintf("Docker %s, API %s", info.ServerVersion, api)
	if versions.LessThan(api, startIntervalAPI) {
		return orchestrators.Warning("engine", detail+": "+slowWakeNotice, "upgrade to Docker 25 or later, or shorten the images' HEALTHCHECK interval")
	}
	return orchestrators.Passed("engine", detail)
}

// where returns the sorted host names of the nodes that match.
func (nodes nodesByID) where(match func(swarm.Node) bool) []string {
	var names []string
	for _, node := range nodes {
		if match(node) {
			names = append(names, node.Description.Hostname)
		}
	}
	slices.Sort(names)
	return names
}

func examineManagers(info system.Info, nodes nodesByID) orchestrators.Finding {
	unreachable := nodes.where(func(n swarm.Node) bool {
		return n.ManagerStatus != nil && n.ManagerStatus.Reachability != swarm.ReachabilityReachable
	})
	switch {
	case len(unreachable) > 0:
		return orchestrators.Warning("manager", "managers that cannot be reached: "+strings.Join(unreachable, ", "),
			"bring them back, or run `docker node demote` on them")
	case info.Swarm.Managers == 2:
		return orchestrators.Warning("manager", "with 2 managers, the loss of either stops deploys and wakes", "run `docker node promote` on a third")
	}
	return orchestrators.Passed("manager", fmt.Sprintf("%s is a manager (the Swarm has %d)", info.Name, info.Swarm.Managers))
}

func examineNodes(nodes nodesByID) orchestrators.Finding {
	usable := len(nodes.where(isOpen))
	detail := fmt.Sprintf("%d of %d nodes take new replicas", usable, len(nodes))
	notReady := nodes.where(func(n swarm.Node) bool { return n.Status.State != swarm.NodeStateReady })
	switch {
	case usable == 0:
		return failed("nodes", outage(detail, "start a node, or run `docker node update --availability active NODE`"))
	case len(notReady) > 0:
		return orchestrators.Warning("nodes", detail+"; not ready: "+strings.Join(notReady, ", "), "start their engines, or run `docker node rm` on those that are gone")
	}
	return orchestrators.Passed("nodes", detail)
}

func examineNodeVersions(nodes nodesByID) orchestrators.Finding {
	before := func(release int) []string {
		return nodes.where(func(n swarm.Node) bool {
			text, _, _ := strings.Cut(n.Description.Engine.EngineVersion, ".")
			major, err := strconv.Atoi(text)
			return err == nil && major < release
		})
	}
	if old := before(oldestRelease); len(old) > 0 {
		return orchestrators.Warning("node versions", "older than Docker 20.10: "+strings.Join(old, ", "), "upgrade them, or drain them")
	}
	if old := before(startIntervalRelease); len(old) > 0 {
		return orchestrators.Warning("node versions", "on "+strings.Join(old, ", ")+": "+slowWakeNotice, "upgrade them to Docker 25 or later")
	}
	return orchestrators.Passed("node versions", "no node is older than Docker 25")
}

func (d *Driver) examineNetwork(ctx context.Context, nodeCount int) []orchestrators.Finding {
	network, err := d.findOverlay(ctx)
	if err != nil {
		return []orchestrators.Finding{failed("network", err)}
	}
	found := orchestrators.Passed("network", fmt.Sprintf("the overlay %s, %s", network.name, network.subnets))
	tasks, taskErr := d.engine.TaskList(ctx, swarm.TaskListOptions{})
	services, serviceErr := d.engine.ServiceList(ctx, swarm.ServiceListOptions{})
	if err := errors.Join(taskErr, serviceErr); err != nil {
		return []orchestrators.Finding{found, failed("addresses", classify(err))}
	}
	return []orchestrators.Finding{found, examineAddresses(network, tasks, services, nodeCount)}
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
		return failed("addresses", outage(detail, fix))
	case free < fewAddresses:
		return orchestrators.Warning("addresses", detail, fix)
	}
	return orchestrators.Passed("addresses", detail)
}

func examineHistory(limit int64) orchestrators.Finding {
	fix := fmt.Sprintf("run `docker swarm update --task-history-limit %d`", enoughHistory)
	detail := fmt.Sprintf("Swarm keeps %d tasks per slot", limit)
	switch {
	case limit < 0:
		return orchestrators.Warning("task history", "Swarm keeps every task, so a crashing function fills its store and the nodes' disks", fix)
	case limit < enoughHistory:
		return orchestrators.Warning("task history", detail+", so a crashing function is noticed late and its logs are lost", fix)
	}
	return orchestrators.Passed("task history", detail)
}

func examineLogDriver(info system.Info) orchestrators.Finding {
	detail := fmt.Sprintf("the log driver of %s is %s", info.Name, info.LoggingDriver)
	if info.LoggingDriver == "none" {
		return orchestrators.Warning("logs", detail+", so functions' logs cannot be read", `set "log-driver": "local" in each node's daemon.json`)
	}
	return orchestrators.Passed("logs", detail)
}

func examineLimits(info system.Info) orchestrators.Finding {
	if !info.MemoryLimit || !info.CPUCfsQuota {
		return orchestrators.Warning("limits", fmt.Sprintf("the kernel of %s cannot enforce both memory and CPU limits", info.Name),
			"enable its memory and cpu cgroup controllers")
	}
	return orchestrators.Passed("limits", fmt.Sprintf("%s enforces memory and CPU limits", info.Name))
}
