package manage

import (
	"context"

	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Usage returns what a function's replicas use together, or nil if that is unknown.
// Unlike other reads it asks the cluster, and waits for a moment at most.
func (m *Manager) Usage(ctx context.Context, id spec.ID) *report.Usage {
	owner := record.Owner(id)
	m.config.Usage.Refresh(ctx, owner)
	return m.config.Usage.Total(owner)
}
