package harness

import (
	"context"
	"net"
	"strings"
	"time"

	"github.com/docker/docker/api/types/filters"
)

// failoverTimeout is how long a node may take to accept a connection before the other is tried.
const failoverTimeout = 3 * time.Second

// dialFrontDoor does what a load balancer would before providers that each have their node's port.
func (c *Cluster) dialFrontDoor(ctx context.Context, network, address string) (net.Conn, error) {
	var dialer net.Dialer
	if !c.Standalone || address != c.Main.Address+":8080" {
		return dialer.DialContext(ctx, network, address)
	}
	dialer.Timeout = failoverTimeout
	if conn, err := dialer.DialContext(ctx, network, address); err == nil {
		return conn, nil
	}
	return dialer.DialContext(ctx, network, c.Second.Address+":8080")
}

// At returns a client of port 8080 of that node alone.
func (c *Cluster) At(node *Node) *Client { return c.newClient("http://"+node.Address+":8080", Shipped) }

// Move takes the manual's steps to the other way of installing: to no gateway, or back. It is not for parallel tests.
func (c *Cluster) Move(t T, variables ...string) {
	t.Helper()
	c.Standalone = !c.Standalone
	c.Install(t, variables...)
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
