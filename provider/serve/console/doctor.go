package console

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// checkupLife is how long findings are shown before the checks, which ask the orchestrator and the registries, are made again.
const checkupLife = 5 * time.Minute

// doctor makes the checks when someone looks, one run at a time.
type doctor struct {
	examine func(context.Context) []orchestrators.Finding

	mu   sync.Mutex
	last checkup
}

// checkup is the last findings, the worst first.
type checkup struct {
	Findings []orchestrators.Finding
	At       time.Time
	Running  bool
}

// report returns what is known, and starts a run if that is older than maxAge.
func (d *doctor) report(maxAge time.Duration) checkup {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.last.Running && time.Since(d.last.At) >= maxAge {
		d.last.Running = true
		go d.run()
	}
	return d.last
}

func (d *doctor) run() {
	findings := d.examine(context.Background())
	order := []orchestrators.Severity{orchestrators.SeverityError, orchestrators.SeverityWarning, orchestrators.SeverityOK}
	slices.SortStableFunc(findings, func(a, b orchestrators.Finding) int {
		return cmp.Compare(slices.Index(order, a.Severity), slices.Index(order, b.Severity))
	})
	d.mu.Lock()
	defer d.mu.Unlock()
	d.last = checkup{Findings: findings, At: time.Now()}
}
