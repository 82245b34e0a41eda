package harness

import (
	"context"
	"fmt"
	"os"
	"strings"
	"sync/atomic"
	"time"

	"github.com/docker/docker/client"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Node is a machine of the cluster. Its faults hit every test that is running,
// so they are not for parallel tests. Each returns a function that undoes it and
// waits for the node; the end of the test does that too.
type Node struct {
	Name, Address string
	// Engine is the node's Docker engine, at EngineURL. The Nomad server has none.
	Engine    *client.Client
	EngineURL string

	cluster *Cluster
	silent  atomic.Bool
}

func (c *Cluster) newNode(name string, lastOctet int) *Node {
	return &Node{Name: name, Address: fmt.Sprintf("%s.%d", os.Getenv("CLUSTER_NET"), lastOctet), cluster: c}
}

func (n *Node) withEngine() (_ *Node, err error) {
	n.EngineURL = "tcp://" + n.Address + ":2375"
	n.Engine, err = client.NewClientWithOpts(client.WithHost(n.EngineURL), client.WithAPIVersionNegotiation())
	return n, err
}

// Pause freezes the node with all that runs on it. Connections to it hang.
func (n *Node) Pause(t T) (resume func()) {
	t.Helper()
	return n.silence(t, "pause", "unpause")
}

// Kill cuts the node's power. It keeps its disk.
func (n *Node) Kill(t T) (start func()) {
	t.Helper()
	return n.silence(t, "kill", "start")
}

// Vanish is Kill with the cable pulled first. A container that is only killed still closes its connections, which no lost machine does.
func (n *Node) Vanish(t T) (start func()) {
	t.Helper()
	n.Exec(t, "ip", "link", "set", "eth0", "down")
	return n.Kill(t)
}

// Restart shuts the node down in order, starts it, and waits for it.
func (n *Node) Restart(t T) {
	t.Helper()
	n.silence(t, "stop", "start")()
}

// Partition drops all packets between the node and the other nodes. Tests and registries still reach it.
func (n *Node) Partition(t T) (heal func()) {
	t.Helper()
	var rules []string
	for _, peer := range []*Node{n.cluster.Main, n.cluster.Second, n.cluster.Control} {
		for _, match := range []string{"INPUT -s", "FORWARD -s", "OUTPUT -d", "FORWARD -d"} {
			if peer != n {
				rules = append(rules, match+" "+peer.Address+" -j DROP")
			}
		}
	}
	return n.filter(t, rules...)
}

// RefuseAPI closes the orchestrator's HTTP port to one node. The cluster's own traffic goes on.
func (n *Node) RefuseAPI(t T, to *Node) (heal func()) {
	t.Helper()
	rule := "INPUT -s " + to.Address + " -p tcp -j DROP --dport "
	return n.filter(t, rule+"2375", rule+"4646")
}

func (n *Node) filter(t T, rules ...string) (undo func()) {
	t.Helper()
	return n.fault(t, func(ctx context.Context, on bool) error {
		iptables := "iptables -w -D "
		if on {
			iptables = "iptables -w -I "
		}
		_, err := n.docker(ctx, "exec", "sh", "-c", iptables+strings.Join(rules, " && "+iptables))
		return err
	})
}

// HoldConnections opens idle connections from the node to another node's HOST:PORT.
func (n *Node) HoldConnections(t T, address string, count int) (release func()) {
	t.Helper()
	script := fmt.Sprintf(`for _ in $(seq %d); do exec {fd}<>/dev/tcp/%s; done; sleep %v &>/dev/null & echo $!`,
		count, strings.Replace(address, ":", "/", 1), longestCall.Seconds())
	var holder string
	return n.fault(t, func(ctx context.Context, on bool) (err error) {
		if on {
			holder, err = n.docker(ctx, "exec", "bash", "-c", script)
		} else {
			_, err = n.docker(ctx, "exec", "kill", holder)
		}
		return err
	})
}

// Drain has the orchestrator move everything off the node. It does not wait for that.
func (n *Node) Drain(t T) (undrain func()) {
	t.Helper()
	return n.fault(t, func(ctx context.Context, on bool) error { return n.cluster.platform.drain(ctx, n, on) })
}

// Exec runs a command on the node and returns its output.
func (n *Node) Exec(t T, command ...string) string {
	t.Helper()
	output, err := n.docker(t.Context(), "exec", command...)
	must.OK(t, err)
	return output
}

func (n *Node) silence(t T, verb, undoVerb string) (undo func()) {
	t.Helper()
	return n.fault(t, func(ctx context.Context, on bool) (err error) {
		n.silent.Store(on)
		if on {
			_, err = n.docker(ctx, verb)
		} else {
			_, err = n.docker(ctx, undoVerb)
		}
		return err
	})
}

func (n *Node) fault(t T, set func(ctx context.Context, on bool) error) (undo func()) {
	t.Helper()
	must.OK(t, set(t.Context(), true))
	undone := false
	undo = func() {
		if undone {
			return
		}
		undone = true
		ctx, cancel := cleanupContext()
		defer cancel()
		must.OK(t, set(ctx, false))
		Eventually(t, Patience, n.Name+" to be back", n.check)
	}
	t.Cleanup(undo)
	return undo
}

func (n *Node) check() error {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	if n.Engine != nil {
		if _, err := n.Engine.Ping(ctx); err != nil {
			return err
		}
	}
	return n.cluster.platform.checkNode(ctx, n)
}

// docker runs a verb on the node's container, at the engine that holds the cluster.
func (n *Node) docker(ctx context.Context, verb string, args ...string) (string, error) {
	name := os.Getenv("CLUSTER_NAME") + "-" + n.Name + "-1"
	return run(ctx, "docker", append([]string{"--host", os.Getenv("TEST_HOST_ENGINE"), verb, name}, args...)...)
}
