package harness

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"os"
	"strconv"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
)

const (
	extraProviderLabel = "faas-caravan-test.provider"
	// firstExtraPort is below the ports that Nomad and the kernel hand out.
	firstExtraPort = 18000
)

// Provider is a provider that a test started, as a container on the main node.
// It keeps its URL when it is started again.
type Provider struct {
	*Client
	containerID string
}

// NewInstallation names an installation of the test's own. All that it holds is removed when the test ends.
func (c *Cluster) NewInstallation(t T) string {
	name := extraInstallationPrefix + randomSuffix()
	t.Cleanup(func() {
		ctx, cancel := cleanupContext()
		defer cancel()
		if err := c.platform.purge(ctx, func(installation string) bool { return installation == name }); err != nil {
			t.Errorf("purge installation %s: %v", name, err)
		}
	})
	return name
}

// StartProvider starts one more provider, with settings written "name=value", and waits until it serves.
func (c *Cluster) StartProvider(t T, installation string, settings ...string) *Provider {
	t.Helper()
	p := c.NewProvider(t, installation, settings...)
	p.Start(t)
	return p
}

// NewProvider is StartProvider without the start, so that WriteFile can come first.
// The provider is removed when the test ends, and its log printed if the test failed.
func (c *Cluster) NewProvider(t T, installation string, settings ...string) *Provider {
	t.Helper()
	port := firstExtraPort + 2*int(c.portsTaken.Add(1))
	api, metrics := strconv.Itoa(port), strconv.Itoa(port+1)
	config := &container.Config{
		Image:       c.providerImage,
		Labels:      map[string]string{extraProviderLabel: installation},
		Healthcheck: &container.HealthConfig{Test: []string{"NONE"}},
		Env: []string{
			"orchestrator=" + c.Orchestrator, "installation=" + installation, "port=" + api, "metrics_port=" + metrics,
			"secret_mount_path=/login", "insecure_registries=" + testimage.Open().Address + "," + testimage.Private().Address,
		},
	}
	host := &container.HostConfig{}
	Must(t, c.platform.connectProvider(config, host, api, metrics))
	config.Env = append(config.Env, settings...)
	created, err := c.Main.Engine.ContainerCreate(t.Context(), config, host, nil, nil, "")
	Must(t, err)

	p := &Provider{Client: c.newClient("http://"+c.Main.Address+":"+api, installation), containerID: created.ID}
	p.MetricsURL = "http://" + c.Main.Address + ":" + metrics
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of the provider at %s:\n%s", p.URL, p.Logs())
		}
		ctx, cancel := cleanupContext()
		defer cancel()
		Must(t, c.removeContainers(ctx, p.filter()))
	})
	p.WriteFile(t, "/login/basic-auth-user", User)
	p.WriteFile(t, "/login/basic-auth-password", c.Password)
	return p
}

// WriteFile puts a file in the provider's container, whether it is running or not.
func (p *Provider) WriteFile(t T, path, content string) {
	t.Helper()
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	headerErr := files.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o644, Size: int64(len(content)), ModTime: time.Now()})
	_, contentErr := files.Write([]byte(content))
	Must(t, errors.Join(headerErr, contentErr, files.Close()))
	Must(t, p.cluster.Main.Engine.CopyToContainer(t.Context(), p.containerID, "/", &archive, container.CopyToContainerOptions{}))
}

// Start starts the provider, or starts it again, and waits until it serves.
func (p *Provider) Start(t T) {
	t.Helper()
	engine := p.cluster.Main.Engine
	Must(t, engine.ContainerStart(t.Context(), p.containerID, container.StartOptions{}))
	Eventually(t, Patience, "the provider to serve", func() error {
		inspected, err := engine.ContainerInspect(t.Context(), p.containerID)
		Must(t, err)
		if !inspected.State.Running {
			t.Fatalf("the provider exited with code %d", inspected.State.ExitCode)
		}
		return p.checkOK(t, p.MetricsURL+"/healthz")
	})
}

// Signal sends a signal such as "SIGTERM", "SIGSTOP" or "SIGCONT", and returns at once.
func (p *Provider) Signal(t T, signal string) {
	t.Helper()
	Must(t, p.cluster.Main.Engine.ContainerKill(t.Context(), p.containerID, signal))
}

// Wait returns the exit code once the provider has stopped.
func (p *Provider) Wait(t T) int {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), longestCall)
	defer cancel()
	exited, failed := p.cluster.Main.Engine.ContainerWait(ctx, p.containerID, container.WaitConditionNotRunning)
	select {
	case exit := <-exited:
		return int(exit.StatusCode)
	case err := <-failed:
		t.Fatalf("wait for the provider to exit: %v", err)
		return 0
	}
}

// Kill ends the provider as kill -9 does.
func (p *Provider) Kill(t T) {
	t.Helper()
	p.Signal(t, "SIGKILL")
	p.Wait(t)
}

// Stop sends SIGTERM and returns the exit code.
func (p *Provider) Stop(t T) int {
	t.Helper()
	p.Signal(t, "SIGTERM")
	return p.Wait(t)
}

// Logs returns all that the provider has printed.
func (p *Provider) Logs() string {
	ctx, cancel := cleanupContext()
	defer cancel()
	return p.cluster.logs(ctx, p.filter())
}

func (p *Provider) filter() filters.Args { return filters.NewArgs(filters.Arg("id", p.containerID)) }

// ProviderLogs returns all that the shipped providers have printed.
func (c *Cluster) ProviderLogs(t T) string { return c.logs(t.Context(), shippedProviders()) }

// UpgradeProvider installs the shipped files again with a provider of another
// release, and returns once the old one has gone. It is not for parallel tests.
func (c *Cluster) UpgradeProvider(t T, release string) {
	t.Helper()
	_, err := run(t.Context(), "env", "RELEASE="+release, c.Root+"/scripts/install", c.Orchestrator)
	Must(t, err)
}

// shippedProviders matches the containers' names on Swarm and on Nomad.
func shippedProviders() filters.Args {
	return filters.NewArgs(filters.Arg("name", "^openfaas_provider"), filters.Arg("name", "^provider-"))
}

func (c *Cluster) removeExtraProviders(ctx context.Context) error {
	return c.removeContainers(ctx, filters.NewArgs(filters.Arg("label", extraProviderLabel)))
}

// passOn returns the named variables of this process as NAME=value.
func passOn(names ...string) []string {
	var variables []string
	for _, name := range names {
		variables = append(variables, name+"="+os.Getenv(name))
	}
	return variables
}
