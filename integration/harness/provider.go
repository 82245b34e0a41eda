package harness

import (
	"errors"
	"net/http"
	"os"
	"strings"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/filters"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Provider is a provider that a test started. It keeps its URL when it is started again.
type Provider struct {
	*Client
	*Process
	port string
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
func (c *Cluster) NewProvider(t T, installation string, settings ...string) *Provider {
	t.Helper()
	return c.NewProviderOn(t, c.Main, installation, settings...)
}

// NewProviderOn is NewProvider on a node of the test's choice.
func (c *Cluster) NewProviderOn(t T, node *Node, installation string, settings ...string) *Provider {
	t.Helper()
	api, metrics := c.FreePort(), c.FreePort()
	config := &container.Config{Image: c.providerImage, Env: []string{
		"orchestrator=" + c.Orchestrator, "installation=" + installation, "port=" + api, "metrics_port=" + metrics,
		"secret_mount_path=/login", "insecure_registries=" + testimage.Open().Address + "," + testimage.Private().Address,
	}}
	host := &container.HostConfig{}
	c.platform.connectProvider(node, config, host)
	config.Env = append(config.Env, settings...)

	p := &Provider{
		Client:  c.newClient("http://"+node.Address+":"+api, installation),
		Process: node.newProcess(t, config, host, append(publicPorts(settings), api+":"+api, metrics+":"+metrics)...), port: api,
	}
	p.MetricsURL = "http://" + node.Address + ":" + metrics
	p.writeLogin(t)
	return p
}

// Start starts the provider, or starts it again, and waits until it serves.
func (p *Provider) Start(t T) {
	t.Helper()
	p.Launch(t)
	p.WaitReady(t)
}

// WaitReady waits until the provider serves.
func (p *Provider) WaitReady(t T) {
	t.Helper()
	p.waitUntilOK(t, p.Client, p.MetricsURL+"/healthz")
}

// WaitUnready waits until the provider gives a reason for not serving that holds the text.
func (p *Provider) WaitUnready(t T, text string) {
	t.Helper()
	Eventually(t, Patience, "a reason with "+text, func() error {
		answer, err := p.Fetch(t, p.MetricsURL+"/healthz")
		if err == nil && !strings.Contains(string(answer.Want(t, http.StatusServiceUnavailable).Body), text) {
			return errors.New(answer.String())
		}
		return err
	})
}

// InnerURL is where other processes reach the provider.
func (p *Provider) InnerURL(t T) string { return "http://" + p.Address(t) + ":" + p.port }

// Gateway is a gateway that a test started. It has no Prometheus, so it cannot list functions.
type Gateway struct {
	*Client
	*Process
}

// StartGateway starts one more gateway in front of the provider at that URL, with settings written "name=value".
func (c *Cluster) StartGateway(t T, providerURL string, settings ...string) *Gateway {
	t.Helper()
	if c.gatewayImage == "" {
		t.Fatalf("there is no image of the gateway in a run with GATEWAY=no or GUEST")
	}
	config := &container.Config{Image: c.gatewayImage, Env: append(settings,
		"functions_provider_url="+providerURL+"/", "function_namespace=openfaas-fn", "faas_prometheus_host=127.0.0.1",
		"basic_auth=true", "secret_mount_path=/login",
	)}
	// It logs every call. Its ports are fixed, so it cannot share the node's network with the shipped one.
	host := &container.HostConfig{LogConfig: container.LogConfig{Type: "none"}}
	if c.platform.network().IsHost() {
		host.NetworkMode = "bridge"
	}
	port := c.FreePort()
	g := &Gateway{Client: c.newClient("http://"+c.Main.Address+":"+port, ""), Process: c.Main.newProcess(t, config, host, port+":8080")}
	g.writeLogin(t)
	g.Launch(t)
	g.waitUntilOK(t, g.Client, g.URL+"/healthz")
	return g
}

func (p *Process) writeLogin(t T) {
	t.Helper()
	p.WriteFile(t, "/login/basic-auth-user", User)
	p.WriteFile(t, "/login/basic-auth-password", p.node.cluster.Password)
}

// UpgradeProvider installs the shipped files again with a provider of another
// release, and returns once the old one has gone. It is not for parallel tests.
func (c *Cluster) UpgradeProvider(t T, release string) {
	t.Helper()
	c.Install(t, "RELEASE="+release)
}

// Install runs scripts/install again, with variables written "NAME=value". It is not for parallel tests.
func (c *Cluster) Install(t T, variables ...string) {
	t.Helper()
	_, err := c.runInstall(t.Context(), variables...)
	must.OK(t, err)
}

// Uninstall removes the shipped stack or job as the manual does, which leaves functions and volumes.
func (c *Cluster) Uninstall(t T) {
	t.Helper()
	Eventually(t, Patience, "the shipped installation to go", func() error {
		// The provider may spend all of shutdown_timeout on its calls.
		return errors.Join(c.platform.uninstall(t.Context()),
			c.Main.removeStopping(t.Context(), shippedProviders()), c.Second.removeStopping(t.Context(), shippedProviders()))
	})
}

// shippedProviders matches the containers' names on Swarm and on Nomad.
func shippedProviders() filters.Args {
	return filters.NewArgs(filters.Arg("name", "^openfaas_provider"), filters.Arg("name", "^provider-"))
}

// passOn returns the named variables of this process as NAME=value.
func passOn(names ...string) []string {
	var variables []string
	for _, name := range names {
		variables = append(variables, name+"="+os.Getenv(name))
	}
	return variables
}
