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
	oldestRelease, startIntervalRelease, swapRelease = 20, 25, 29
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
	return append(findings, examineLogDriver(info), examineLimits(info), d.examineSwap(ctx, info, nodes), d.examineAgents(ctx, nodes))
}

func failed(check string, err error) orchestrators.Finding {
	p := setupError{detail: err.Error(), fix: "check that `docker node ls` works with the same DOCKER_* settings"}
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

// hostnames returns the sorted host names of the nodes that match.
func (nodes nodesByID) hostnames(match func(swarm.Node) bool) []string {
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
	unreachable := nodes.hostnames(func(n swarm.Node) bool {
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
	usable := len(nodes.hostnames(isSchedulable))
	detail := fmt.Sprintf("%d of %d nodes take new replicas", usable, len(nodes))
	notReady := nodes.hostnames(func(n swarm.Node) bool { return n.Status.State != swarm.NodeStateReady })
	switch {
	case usable == 0:
		return failed("nodes", unavailable(detail, "start a node, or run `docker node update --availability active NODE`"))
	case len(notReady) > 0:
		return orchestrators.Warning("nodes", detail+"; not ready: "+strings.Join(notReady, ", "), "start their engines, or run `docker node rm` on those that are gone")
	}
	return orchestrators.Passed("nodes", detail)
}

// olderThan returns the host names of the nodes whose engines come before a major release.
func (nodes nodesByID) olderThan(release int) []string {
	return nodes.hostnames(func(n swarm.Node) bool {
		text, _, _ := strings.Cut(n.Description.Engine.EngineVersion, ".")
		major, err := strconv.Atoi(text)
		return err == nil && major < release
	})
}

func examineNodeVersions(nodes nodesByID) orchestrators.Finding {
	if old := nodes.olderThan(oldestRelease); len(old) > 0 {
		return orchestrators.Warning("node versions", "older than Docker 20.10: "+strings.Join(old, ", "), "upgrade them, or drain them")
	}
	if old := nodes.olderThan(startIntervalRelease); len(old) > 0 {
		return orchestrators.Warning("node versions", "on "+strings.Join(old, ", ")+": "+slowWakeNotice, "upgrade them to Docker 25 or later")
	}
	return orchestrators.Passed("node versions", "no node is older than Docker 25")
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

// examineSwap cannot tell whether a node has swap: no API says.
func (d *Driver) examineSwap(ctx context.Context, info system.Info, nodes nodesByID) orchestrators.Finding {
	const risk, swapOff = ", a function can use as much swap as its memory limit", "turn swap off (`swapoff --all`, and in /etc/fstab), or "
	limitsSwap, err := d.canLimitSwap(ctx)
	switch old := nodes.olderThan(swapRelease); {
	case err != nil:
		return failed("swap", err)
	case !info.SwapLimit:
		return orchestrators.Warning("swap", "the kernel of "+info.Name+" cannot limit swap: if it has any, a function can use all of it",
			swapOff+"boot with swapaccount=1")
	case len(old) > 0:
		return orchestrators.Warning("swap", "older than Docker 29: "+strings.Join(old, ", ")+": where they have swap"+risk,
			swapOff+"upgrade every node to Docker 29 or later")
	case !limitsSwap:
		return orchestrators.Warning("swap", "with API "+d.engine.ClientVersion()+", on a node with swap"+risk, swapOff+"leave DOCKER_API_VERSION unset")
	}
	return orchestrators.Passed("swap", "a function that is deployed with a memory limit gets no swap")
}
