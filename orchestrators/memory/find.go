package memory

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Register puts a service at an address, or with no Host takes it away.
func (c *Cluster) Register(service orchestrators.Service) {
	c.change(func() { c.services[service.Name] = service })
}

// FindNetwork finds any.
func (d *Driver) FindNetwork(ctx context.Context, _ string) error {
	return d.request(ctx, func(*installation) error { return nil })
}

// FindVolume finds any, where it is said to be.
func (d *Driver) FindVolume(ctx context.Context, volume orchestrators.Volume) (orchestrators.FoundVolume, error) {
	return orchestrators.FoundVolume{Node: volume.Node}, d.request(ctx, func(*installation) error { return nil })
}

// FindService implements orchestrators.Finder.
func (d *Driver) FindService(ctx context.Context, name string) (service orchestrators.Service, err error) {
	err = d.request(ctx, func(*installation) error {
		if service = d.cluster.services[name]; service.Host == "" {
			return orchestrators.Errorf(orchestrators.ErrNotFound, "no service %s is registered", name)
		}
		return nil
	})
	return service, err
}

// noteWriters tells of a replica that starts beside another writer of a volume that takes only one.
func (c *Cluster) noteWriters(w *workload, starting *replica) {
	for other, r := range c.allReplicas {
		if r == starting || r.process == nil || c.config.SecondWriter == nil {
			continue
		}
		for _, mine := range w.spec.Grants.Volumes {
			for _, theirs := range other.spec.Grants.Volumes {
				if mine.Source == theirs.Source && !mine.ReadOnly && !theirs.ReadOnly && (!mine.Shared || !theirs.Shared) {
					c.config.SecondWriter(mine.Source, other.spec.ID, w.spec.ID)
				}
			}
		}
	}
}
