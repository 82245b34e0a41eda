package memory

import (
	"context"
	"net/netip"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	watchInterval = 100 * time.Millisecond
	maxSecret     = 64 << 10
)

// Faults is what goes wrong between one driver and the cluster.
type Faults struct {
	// Lag is the most that a request or its answer is delayed.
	Lag time.Duration
	// Loss is the share of requests, and again of answers, that never arrive.
	Loss float64
	// Cut loses everything.
	Cut bool
}

// Driver is one provider's connection to an installation.
type Driver struct {
	cluster      *Cluster
	installation *installation
	// faults is guarded by the cluster's lock.
	faults Faults
}

var _ orchestrators.Driver = (*Driver)(nil)

// SetFaults replaces the connection's faults.
func (d *Driver) SetFaults(faults Faults) {
	d.cluster.change(func() {
		d.faults = faults
		d.cluster.announce()
	})
}

// request runs work on the cluster, across the faulty connection.
func (d *Driver) request(ctx context.Context, work func(*installation) error) error {
	if err := d.travel(ctx); err != nil {
		return err
	}
	var result error
	d.cluster.change(func() { result = work(d.installation) })
	if err := d.travel(ctx); err != nil {
		return err
	}
	return result
}

func (d *Driver) travel(ctx context.Context) error {
	d.cluster.mu.Lock()
	faults, lag, luck := d.faults, d.cluster.random.Float64(), d.cluster.random.Float64()
	d.cluster.mu.Unlock()
	// Under synctest, timers that are already due can crash the race detector.
	if delay := time.Duration(lag * float64(faults.Lag)); delay > 0 {
		select {
		case <-time.After(delay):
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil || faults.Cut || luck < faults.Loss {
		return orchestrators.Errorf(orchestrators.ErrUnavailable, "the orchestrator did not answer")
	}
	return nil
}

// Connect describes a platform that, like Swarm, leaves a sick replica running.
func (d *Driver) Connect(ctx context.Context) (orchestrators.Cluster, error) {
	cluster := orchestrators.Cluster{
		Orchestrator: "memory", Neighbour: netip.AddrFrom4([4]byte{127, 0, 0, 1}), MaxSecretBytes: maxSecret, MaxMountedBytes: maxSecret,
	}
	return cluster, d.request(ctx, func(*installation) error { return nil })
}

// Examine says whether the cluster answers.
func (d *Driver) Examine(ctx context.Context) []orchestrators.Finding {
	if _, err := d.Connect(ctx); err != nil {
		return []orchestrators.Finding{{Check: "reachable", Severity: orchestrators.SeverityError, Detail: err.Error(), Fix: "clear the faults"}}
	}
	return []orchestrators.Finding{{Check: "reachable", Severity: orchestrators.SeverityOK, Detail: "the cluster answers"}}
}

// Watch compares the installation with how it was, a moment after each change.
func (d *Driver) Watch(ctx context.Context, hint func(orchestrators.Hint)) error {
	var (
		records   map[orchestrators.RecordKey]orchestrators.Version
		workloads map[orchestrators.WorkloadID]int
		changed   chan struct{}
	)
	for {
		nowRecords, nowWorkloads := map[orchestrators.RecordKey]orchestrators.Version{}, map[orchestrators.WorkloadID]int{}
		err := d.request(ctx, func(in *installation) error {
			for key, r := range in.records {
				nowRecords[key] = r.Version
			}
			for _, w := range in.workloads {
				nowWorkloads[w.spec.ID] = w.changes
			}
			changed = d.cluster.changed
			return nil
		})
		if err != nil {
			return err
		}
		if records == nil {
			hint(orchestrators.Hint{Everything: true})
		} else {
			differences(records, nowRecords, func(key orchestrators.RecordKey) { hint(orchestrators.Hint{Record: key, Version: nowRecords[key]}) })
			differences(workloads, nowWorkloads, func(id orchestrators.WorkloadID) { hint(orchestrators.Hint{Owner: id.Owner()}) })
		}
		records, workloads = nowRecords, nowWorkloads
		began := time.Now()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		// As late as a poll would be.
		select {
		case <-time.After(watchInterval - time.Since(began)%watchInterval):
		case <-ctx.Done():
		}
	}
}

func differences[K, V comparable](before, after map[K]V, differs func(K)) {
	for key, value := range after {
		if before[key] != value {
			differs(key)
		}
	}
	for key := range before {
		if _, still := after[key]; !still {
			differs(key)
		}
	}
}
