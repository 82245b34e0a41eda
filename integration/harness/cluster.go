// Package harness installs the shipped deploy files on a test cluster, and gives
// tests one way to drive them on both orchestrators. docs/testing.md is its manual.
package harness

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
)

// The values of Cluster.Orchestrator.
const (
	Swarm = "swarm"
	Nomad = "nomad"
)

const (
	// Shipped is the installation that the deploy files make.
	Shipped = "openfaas"
	// User is the basic-auth user of every provider.
	User = "admin"

	extraInstallationPrefix = "it-"
)

// Cluster is a test cluster with the provider, its queue, Prometheus and usually the gateway on it.
type Cluster struct {
	Orchestrator string
	Password     string
	// Standalone says that there is no gateway, and that Second runs a shipped provider too.
	Standalone bool
	// Gateway reaches the shipped installation as its users do: through the real gateway, or else
	// at the provider on Main and, while that takes no connection, at the one on Second.
	Gateway       *Client
	PrometheusURL string
	Images        Images
	// Binary is the path of faas-caravan, built for this machine.
	Binary string
	// Root is the path of the checkout.
	Root string

	// Main runs the providers and the gateway, and is in zone a. Second runs only
	// functions, and is in zone b. Control holds the orchestrator's state: it is
	// Main on Swarm and the server on Nomad.
	Main, Second, Control *Node

	platform      platform
	providerImage string
	gatewayImage  string
	portsTaken    atomic.Int32
	tls           atomic.Pointer[tls.Config]
}

// Images are the tags of the usual variants of the test function.
type Images struct {
	Plain, Healthcheck, SlowHealthcheck, HTTPMode string
	// PlainByDigest is never pulled a second time.
	PlainByDigest string
}

// Start removes what earlier runs left on the cluster that the environment
// names, and installs the provider as it is in the checkout. It is for TestMain,
// and ends the process if it fails.
func Start() *Cluster {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Minute)
	defer cancel()
	c := &Cluster{Orchestrator: os.Getenv("ORCHESTRATOR"), Standalone: os.Getenv("GATEWAY") == "no"}
	if os.Getenv("CLUSTER_NET") == "" || c.Orchestrator != Swarm && c.Orchestrator != Nomad {
		log.Fatal(`no test cluster: use make integration, or eval "$(scripts/cluster env)" and set ORCHESTRATOR to swarm or nomad`)
	}
	steps := []func(context.Context) error{c.connect, c.build, c.removeLeftovers, c.install, c.pushImages}
	if c.Orchestrator == Nomad {
		c.portsTaken.Store(nomadPorts)
	}
	if slot := guestSlot(); slot > 0 {
		c.portsTaken.Store(int32(slot * guestPorts))
		steps = []func(context.Context) error{c.connect, c.build, c.pushProvider, c.pushImages}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			log.Fatal(err)
		}
	}
	return c
}

func (c *Cluster) connect(context.Context) error {
	var mainErr, secondErr, platformErr error
	if c.Orchestrator == Swarm {
		c.Main, mainErr = c.newNode("swarm-manager", 10).withEngine()
		c.Second, secondErr = c.newNode("swarm-worker", 11).withEngine()
		c.Control = c.Main
		c.platform = swarmPlatform{c.Main}
	} else {
		c.Main, mainErr = c.newNode("nomad-client-1", 21).withEngine()
		c.Second, secondErr = c.newNode("nomad-client-2", 22).withEngine()
		c.Control = c.newNode("nomad-server", 20)
		c.platform, platformErr = newNomadPlatform(c.Main)
	}
	c.PrometheusURL = "http://" + c.Main.Address + ":9090"
	return errors.Join(mainErr, secondErr, platformErr)
}

func (c *Cluster) build(ctx context.Context) error {
	goMod, err := run(ctx, "go", "env", "GOMOD")
	if err != nil {
		return err
	}
	c.Root = filepath.Dir(goMod)
	c.Binary = filepath.Join(c.Root, "bin", "faas-caravan")
	_, err = run(ctx, filepath.Join(c.Root, "scripts", "build"), c.Binary)
	return err
}

// removeLeftovers stops the providers first, since they would put workloads back.
func (c *Cluster) removeLeftovers(ctx context.Context) error {
	if err := errors.Join(c.removeProcesses(ctx), c.removeShipped(ctx)); err != nil {
		return fmt.Errorf("remove the providers and queues of an earlier run: %w", err)
	}
	return c.platform.purge(ctx, func(installation string) bool {
		return installation == Shipped || strings.HasPrefix(installation, extraInstallationPrefix)
	})
}

// removeShipped removes the shipped provider, and the queue with its calls.
func (c *Cluster) removeShipped(ctx context.Context) error {
	failures := c.platform.removeProvider(ctx)
	for _, node := range []*Node{c.Main, c.Second} {
		failures = errors.Join(failures,
			node.removeStopping(ctx, shippedProviders()), node.removeStopping(ctx, shippedRelays()),
			node.removeStopping(ctx, shippedQueues()), c.platform.emptyQueue(ctx, node))
	}
	return failures
}

// runInstall runs scripts/install, with variables written "NAME=value".
func (c *Cluster) runInstall(ctx context.Context, variables ...string) (string, error) {
	gateway := "GATEWAY=yes"
	if c.Standalone {
		gateway = "GATEWAY=no"
	}
	return run(ctx, "env", append(variables, gateway, filepath.Join(c.Root, "scripts", "install"), c.Orchestrator)...)
}

func (c *Cluster) install(ctx context.Context) error {
	output, err := c.runInstall(ctx)
	if err != nil {
		return err
	}
	var installed struct{ Gateway, Password, ProviderImage, GatewayImage string }
	if err := json.Unmarshal([]byte(output), &installed); err != nil {
		return fmt.Errorf("scripts/install printed %q: %w", output, err)
	}
	c.Password, c.providerImage, c.gatewayImage = installed.Password, installed.ProviderImage, installed.GatewayImage
	c.Gateway = c.newClient(installed.Gateway, Shipped)
	c.Gateway.HTTP.Transport.(*http.Transport).DialContext = c.dialFrontDoor
	return nil
}

func (c *Cluster) pushImages(ctx context.Context) error {
	var failures error
	push := func(tag string, variant testimage.Variant) testimage.Image {
		image, err := testimage.Open().Push(ctx, "function"+os.Getenv("GUEST")+":"+tag, variant)
		failures = errors.Join(failures, err)
		return image
	}
	plain := push("plain", testimage.Plain)
	c.Images = Images{
		Plain: plain.Tag, PlainByDigest: plain.Digest,
		Healthcheck:     push("healthcheck", testimage.Healthcheck).Tag,
		SlowHealthcheck: push("slow-healthcheck", testimage.SlowHealthcheck).Tag,
		HTTPMode:        push("http-mode", testimage.HTTPMode).Tag,
	}
	return failures
}

// Provider returns a client that goes straight to the shipped provider on Main.
// On Swarm its address lasts only as long as that provider does.
func (c *Cluster) Provider(t T) *Client {
	t.Helper()
	var urls providerURLs
	Eventually(t, Patience, "the shipped provider's address", func() (err error) {
		urls, err = c.platform.findProvider(t.Context())
		return err
	})
	if c.Standalone {
		urls.api = c.Gateway.URL
	}
	client := c.newClient(urls.api, Shipped)
	client.MetricsURL = urls.metrics
	return client
}

// WaitServing waits until the gateway, the shipped provider and Prometheus all
// answer, as a test must after a fault of the main node.
func (c *Cluster) WaitServing(t T) {
	t.Helper()
	Eventually(t, Patience, "the shipped installation", func() error {
		return errors.Join(c.Gateway.checkOK(t, c.PrometheusURL+"/-/ready"), c.Gateway.checkOK(t, c.Gateway.URL+"/healthz"))
	})
}

// On keeps a function on the node.
func (c *Cluster) On(node *Node) Option {
	switch node {
	case c.Main:
		return Constraints("zone=a")
	case c.Second:
		return Constraints("zone=b")
	}
	return Constraints("zone=c")
}

// run returns what the command printed, or an error that holds its complaints.
func run(ctx context.Context, name string, args ...string) (string, error) {
	var stderr bytes.Buffer
	command := exec.CommandContext(ctx, name, args...)
	command.Stderr = &stderr
	output, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}
