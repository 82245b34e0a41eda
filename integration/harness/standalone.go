package harness

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/docker/docker/api/types/filters"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// failoverTimeout is how long a node may take to accept a connection before the other is tried.
const failoverTimeout = 3 * time.Second

// dialFrontDoor does what a load balancer would before providers that each have their node's port.
func (c *Cluster) dialFrontDoor(ctx context.Context, network, address string) (net.Conn, error) {
	if !c.Standalone || address != c.Main.Address+":8080" {
		return new(net.Dialer).DialContext(ctx, network, address)
	}
	if conn, err := c.dialShipped(ctx, network, address); err == nil {
		return conn, nil
	}
	return c.dialShipped(ctx, network, c.Second.Address+":8080")
}

// dialShipped adds TLS beneath the client, so that the harness's URLs are the same with and without it.
func (c *Cluster) dialShipped(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := (&net.Dialer{Timeout: failoverTimeout}).DialContext(ctx, network, address)
	if config := c.tls.Load(); err == nil && config != nil {
		return tls.Client(conn, config), nil
	}
	return conn, err
}

// At returns a client of port 8080 of that node alone.
func (c *Cluster) At(node *Node) *Client {
	client := c.newClient("http://"+node.Address+":8080", Shipped)
	client.HTTP.Transport.(*http.Transport).DialContext = c.dialShipped
	return client
}

// UseTLS returns the variable that has Move or Install give the providers a certificate, which
// Gateway and At then require until the test ends. It follows ReinstallAfter.
func (c *Cluster) UseTLS(t T) (variable string) {
	t.Helper()
	source := httptest.NewTLSServer(nil)
	defer source.Close()
	key := must.Value(x509.MarshalPKCS8PrivateKey(source.TLS.Certificates[0].PrivateKey))
	file := must.Value(os.CreateTemp("", "tls"))
	t.Cleanup(func() {
		c.tls.Store(nil)
		must.OK(t, os.Remove(file.Name()))
	})
	must.OK(t, errors.Join(pem.Encode(file, &pem.Block{Type: "CERTIFICATE", Bytes: source.Certificate().Raw}),
		pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: key}), file.Close()))
	roots := x509.NewCertPool()
	roots.AddCert(source.Certificate())
	c.tls.Store(&tls.Config{RootCAs: roots, ServerName: source.Certificate().DNSNames[0]})
	return "TLS_PEM=" + file.Name()
}

// Move takes the manual's steps to the other way of installing: to no gateway, or back. Variables of
// scripts/install are written "NAME=value". It is not for parallel tests, and follows ReinstallAfter.
func (c *Cluster) Move(t T, variables ...string) {
	t.Helper()
	c.Standalone = !c.Standalone
	c.Install(t, variables...)
}

// ReinstallAfter makes the shipped installation anew when the test ends, in the way that it has now, with an empty queue.
func (c *Cluster) ReinstallAfter(t T) {
	standalone := c.Standalone
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), longestCall)
		defer cancel()
		c.Standalone = standalone
		must.OK(t, errors.Join(c.removeShipped(ctx), c.install(ctx)))
	})
}

// AddSpare adds a node in zone c until the test ends: a manager on Swarm, and a client on Nomad.
// What lists containers does not look there. It is not for parallel tests, and follows ReinstallAfter.
func (c *Cluster) AddSpare(t T) *Node {
	t.Helper()
	script := filepath.Join(c.Root, "scripts", "cluster")
	t.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), longestCall)
		defer cancel()
		// Nomad keeps a volume while a replica of the queue uses it.
		must.OK(t, c.platform.removeProvider(ctx))
		_, err := run(ctx, script, "remove", c.Orchestrator)
		must.OK(t, err)
	})
	_, err := run(t.Context(), script, "add", c.Orchestrator)
	must.OK(t, err)
	node, err := c.newNode(c.Orchestrator+"-spare", map[string]int{Swarm: 12, Nomad: 23}[c.Orchestrator]).withEngine()
	must.OK(t, err)
	return node
}

// providerLogs returns what the shipped providers have printed, on the nodes that are not paused or killed.
func (c *Cluster) providerLogs(ctx context.Context) string {
	var logs strings.Builder
	for _, node := range []*Node{c.Main, c.Second} {
		if !node.silent.Load() {
			logs.WriteString(node.logs(ctx, shippedProviders()))
		}
	}
	return logs.String()
}

func shippedRelays() filters.Args { return filters.NewArgs(filters.Arg("name", "^relay-")) }
