package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/nomad"
	"github.com/faas-caravan/faas-caravan/orchestrators/swarm"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// platform is what the harness does differently on Swarm and Nomad.
type platform interface {
	findProvider(ctx context.Context) (providerURLs, error)
	// removeProvider removes the shipped provider and its queue.
	removeProvider(ctx context.Context) error
	// uninstall removes the shipped stack or job, and says what is left of it.
	uninstall(ctx context.Context) error
	// emptyQueue removes what the queue has stored on the node, once it has stopped.
	emptyQueue(ctx context.Context, node *Node) error
	// network is the one from which a container on the main node reaches the replicas.
	network() container.NetworkMode
	// connectProvider lets an extra provider reach the orchestrator.
	connectProvider(node *Node, config *container.Config, host *container.HostConfig)

	workloads(ctx context.Context, installation, owner string) ([]Workload, error)
	scale(ctx context.Context, workload string, count int) error
	remove(ctx context.Context, workload string) error
	// collectGarbage has the platform forget what has ended.
	collectGarbage(ctx context.Context) error
	// stored names the installation's records, secrets and workloads.
	stored(ctx context.Context, installation string) ([]string, error)
	// purge removes the records, secrets and workloads of the matching installations.
	purge(ctx context.Context, matches func(installation string) bool) error

	drain(ctx context.Context, node *Node, draining bool) error
	// checkNode says why the orchestrator cannot use the node yet.
	checkNode(ctx context.Context, node *Node) error
}

type providerURLs struct{ api, metrics string }

// Workload is a Swarm service or a Nomad job.
type Workload struct {
	Name string
	// Count is what it runs, and Previous what it ran before the last write to it.
	Count, Previous int
	// Version changes with every write to the workload's spec or count.
	Version uint64
}

// Workloads returns the function's workloads as the orchestrator has them.
func (f *Function) Workloads(t T) []Workload {
	t.Helper()
	owner := record.Owner(spec.ID{Name: f.Name, Namespace: f.Namespace})
	workloads, err := f.Client.cluster.platform.workloads(t.Context(), f.Client.installation, string(owner))
	must.OK(t, err)
	return workloads
}

// WaitWorkloads waits until the function has exactly that many workloads.
func (f *Function) WaitWorkloads(t T, count int) []Workload {
	t.Helper()
	var workloads []Workload
	Eventually(t, Patience, fmt.Sprintf("%s to have %d workloads", f.Name, count), func() error {
		if workloads = f.Workloads(t); len(workloads) != count {
			return fmt.Errorf("it has %+v", workloads)
		}
		return nil
	})
	return workloads
}

// ScaleByHand sets a workload's count with the orchestrator's own API.
func (c *Cluster) ScaleByHand(t T, w Workload, count int) {
	t.Helper()
	must.OK(t, c.platform.scale(t.Context(), w.Name, count))
}

// RemoveByHand removes a workload with the orchestrator's own API.
func (c *Cluster) RemoveByHand(t T, w Workload) {
	t.Helper()
	must.OK(t, c.platform.remove(t.Context(), w.Name))
}

// CollectGarbage has the orchestrator forget every replica that has ended, with its logs. It is not for parallel tests.
func (c *Cluster) CollectGarbage(t T) {
	t.Helper()
	must.OK(t, c.platform.collectGarbage(t.Context()))
}

// WaitEmpty waits until the orchestrator holds nothing of the installation but the record of its providers.
func (c *Cluster) WaitEmpty(t T, installation string) {
	t.Helper()
	Eventually(t, Patience, "nothing to be left of "+installation, func() error {
		names, err := c.platform.stored(t.Context(), installation)
		names = slices.DeleteFunc(names, func(name string) bool { return strings.HasSuffix(name, string(orchestrators.MembersRecord)) })
		if len(names) > 0 {
			return fmt.Errorf("left: %q", names)
		}
		return err
	})
}

// Driver connects to the installation as a provider does, for reading and writing behind one's back.
func (c *Cluster) Driver(t T, installation string) orchestrators.Driver {
	t.Helper()
	var driver orchestrators.Driver
	var err error
	if c.Orchestrator == Swarm {
		driver, err = swarm.New(swarm.Config{Installation: installation})
	} else {
		driver, err = nomad.New(nomad.Config{Installation: installation, DefaultSize: orchestrators.Resources{MemoryBytes: 128 << 20, MilliCPU: 50}})
	}
	must.OK(t, err)
	_, err = driver.Connect(t.Context())
	must.OK(t, err)
	return driver
}
