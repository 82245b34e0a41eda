package harness

import (
	"context"
	"fmt"

	"github.com/docker/docker/api/types/container"

	"github.com/faas-caravan/faas-caravan/provider/record"
	"github.com/faas-caravan/faas-caravan/provider/spec"
)

// platform is what the harness does differently on Swarm and Nomad.
type platform interface {
	findProvider(ctx context.Context) (providerURLs, error)
	removeProvider(ctx context.Context) error
	// connectProvider lets an extra provider reach the orchestrator and the replicas, and the tests reach its ports.
	connectProvider(config *container.Config, host *container.HostConfig, ports ...string) error

	workloads(ctx context.Context, installation, owner string) ([]Workload, error)
	// purge removes the records, secrets and workloads of the matching installations.
	purge(ctx context.Context, matches func(installation string) bool) error

	drain(ctx context.Context, node *Node, draining bool) error
	// checkNode says why the orchestrator cannot use the node yet.
	checkNode(ctx context.Context, node *Node) error
}

type providerURLs struct{ api, metrics string }

// Workload is a Swarm service or a Nomad job.
type Workload struct {
	Name  string
	Count int
	// Version changes with every write to the workload's spec or count.
	Version uint64
}

// Workloads returns the function's workloads as the orchestrator has them.
func (f *Function) Workloads(t T) []Workload {
	t.Helper()
	owner := record.Owner(spec.ID{Name: f.Name, Namespace: f.Namespace})
	workloads, err := f.Client.cluster.platform.workloads(t.Context(), f.Client.installation, string(owner))
	Must(t, err)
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
