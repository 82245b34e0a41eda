package memory

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// Usage implements orchestrators.Meter. The fake runs no process, so it is a platform without figures.
func (d *Driver) Usage(context.Context, []orchestrators.Replica) (map[orchestrators.ReplicaID]orchestrators.Usage, error) {
	return nil, nil
}
