//go:build integration

package integration

import (
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

func TestWrongSettingStopsItWithOneLine(t *testing.T) {
	t.Parallel()
	cases := map[string]struct {
		settings []string
		want     string
	}{
		"no orchestrator":      {[]string{"orchestrator="}, "orchestrator"},
		"unknown orchestrator": {[]string{"orchestrator=kubernetes"}, "swarm"},
		"bad port":             {[]string{"port=http"}, "port"},
		"bad timeout":          {[]string{"write_timeout=soon"}, "timeout"},
		"bad installation":     {[]string{"installation=my installation"}, "installation"},
		"no credentials":       {[]string{"basic_auth=true", "secret_mount_path=" + t.TempDir()}, "basic_auth=false"},
		"no Swarm manager":     {[]string{"orchestrator=swarm", "DOCKER_HOST=" + cluster.Second.EngineURL}, "manager"},
	}
	if cluster.Orchestrator == harness.Swarm && cluster.Standalone {
		delete(cases, "no Swarm manager") // every node is one
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			command := cluster.Gateway.Command(t)
			command.Env = append(command.Env, "orchestrator="+cluster.Orchestrator, "installation="+cluster.NewInstallation(t),
				"basic_auth=false", "port="+cluster.FreePort(), "metrics_port="+cluster.FreePort())
			command.Env = append(command.Env, c.settings...)
			exit := harness.Run(t, command)
			output := strings.TrimSpace(exit.Stdout + exit.Stderr)
			if exit.Code == 0 || strings.Contains(output, "\n") || !strings.Contains(output, c.want) {
				t.Errorf("exit code %d and output %q, want a failure and one line with %q", exit.Code, output, c.want)
			}
		})
	}
}
