package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"runtime"
	"strings"

	"github.com/faas-caravan/faas-caravan/agent"
)

type agentCommand struct {
	AgentKey  string `env:"agent_key" group:"Agent" placeholder:"ID" help:"What providers must send: the ID of the agent's own service, which a stack writes as {{.Service.ID}}."`
	CgroupDir string `env:"cgroup_dir" group:"Agent" default:"/host/cgroup" help:"Where the host's /sys/fs/cgroup is mounted."`

	metricsSetting
	logSettings
}

func (*agentCommand) Help() string {
	return "The shipped Swarm files run one on each node. It reads cgroups, and needs no Docker socket and no login. Nomad needs none.\n\n" +
		"Example:\n\n\tagent_key=SERVICE_ID faas-caravan agent --cgroup-dir /sys/fs/cgroup"
}

func (a *agentCommand) Run(ctx context.Context) error {
	key := strings.TrimSpace(a.AgentKey)
	if key == "" || strings.Contains(key, "{{") {
		return errors.New(`agent_key is not the ID of a service: run the agent as a Swarm service, with agent_key: "{{.Service.ID}}" in its environment`)
	}
	listener, err := net.Listen("tcp", fmt.Sprintf(":%d", a.MetricsPort))
	if err != nil {
		return fmt.Errorf("metrics_port: %w: choose a free port", err)
	}
	// It wakes often to do little, which costs less with no other thread to wake.
	runtime.GOMAXPROCS(1)
	return agent.Run(ctx, agent.Config{CgroupDir: a.CgroupDir, VMStatFile: "/proc/vmstat", Key: key, Logger: a.logger()}, listener)
}
