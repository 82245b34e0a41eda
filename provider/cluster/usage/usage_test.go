package usage

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/probe"
	"github.com/faas-caravan/faas-caravan/provider/cluster/view"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// rig is a running sampler, and a platform on which every replica uses the same.
type rig struct {
	*Sampler
	mu       sync.Mutex
	milliCPU float64
	silent   string
	reads    int
}

func (r *rig) Usage(ctx context.Context, replicas []orchestrators.Replica) (map[orchestrators.ReplicaID]orchestrators.Usage, error) {
	r.mu.Lock()
	r.reads += len(replicas)
	silent, usage := r.silent == replicas[0].NodeID, orchestrators.Usage{MilliCPU: r.milliCPU, MemoryBytes: 10}
	r.mu.Unlock()
	if silent {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	figures := map[orchestrators.ReplicaID]orchestrators.Usage{}
	for _, replica := range replicas {
		figures[replica.ID] = usage
	}
	return figures, nil
}

func (r *rig) set(milliCPU float64, silent string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.milliCPU, r.silent = milliCPU, silent
}

func (r *rig) readsOver(d time.Duration) int {
	count := func() int {
		synctest.Wait()
		r.mu.Lock()
		defer r.mu.Unlock()
		return r.reads
	}
	before := count()
	time.Sleep(d)
	return count() - before
}

// follow gives a function one available replica on each of the nodes.
func (r *rig) follow(name string, metric spec.Metric, sinceCall time.Duration, nodes ...string) {
	s := &spec.Spec{Scaling: spec.Scaling{Min: max(1, len(nodes)), Max: 20, Metric: metric}, Limits: orchestrators.Resources{MemoryBytes: 64, MilliCPU: 500}}
	w := orchestrators.Workload{ID: orchestrators.WorkloadID(name + "-aaaaaa")}
	facts := view.Facts{Verdicts: map[orchestrators.ReplicaID]probe.Verdict{}, Record: &record.Function{
		ID: spec.ID{Name: name}, Replicas: len(nodes), Revisions: []record.Revision{{Number: 1, Spec: s}}, Observed: 1,
		Workloads: []record.Workload{{ID: w.ID, Revision: 1, Count: len(nodes)}}, Serving: w.ID, Target: w.ID,
	}}
	for _, node := range nodes {
		id := orchestrators.ReplicaID(name + node)
		w.Replicas = append(w.Replicas, orchestrators.Replica{ID: id, NodeID: node, State: orchestrators.Running})
		facts.Verdicts[id] = probe.Verdict{Probed: true, Ready: true}
	}
	facts.Workloads = []orchestrators.Workload{w}
	r.Follow(orchestrators.Owner(name), view.Of(facts), sinceCall, pace.NewSignal())
}

func withRig(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := new(rig)
		r.Sampler = New(r, hclog.NewNullLogger())
		go r.Run(t.Context())
		// Off the instants of the rounds.
		time.Sleep(100 * time.Millisecond)
		test(t, r)
	})
}

func TestLoadLeavesOutAStartAndOwnsUpToASilentNode(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		after := func(d time.Duration, want scaling.CPU) {
			t.Helper()
			time.Sleep(d)
			if got := r.CPU("f"); got != want {
				t.Errorf("got %+v, want %+v", got, want)
			}
		}
		after(0, scaling.CPU{})
		r.set(900, "")
		r.follow("f", spec.CPU, 0, "a")
		after(settleTime, scaling.CPU{})
		r.set(100, "")
		after(scaling.Interval, scaling.CPU{MilliCPU: 100, Complete: true})
		r.follow("f", spec.CPU, 0, "a", "b")
		after(scaling.Interval, scaling.CPU{MilliCPU: 100})
		after(settleTime, scaling.CPU{MilliCPU: 200, Complete: true})

		r.set(300, "b")
		after(scaling.Interval, scaling.CPU{MilliCPU: 400, Complete: true})
		after(readTimeout, scaling.CPU{MilliCPU: 300})
		r.set(300, "")
		after(readTimeout+scaling.Interval, scaling.CPU{MilliCPU: 600, Complete: true})
	})
}

func TestIdleFunctionsCostAFixedRateAndAllGetTheirTurn(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		for i := range 1000 {
			r.follow(fmt.Sprint("idle", i), spec.RPS, time.Hour, "a")
			r.follow(fmt.Sprint("asleep", i), spec.CPU, time.Hour)
		}
		if reads := r.readsOver(500 * time.Second); reads != 1000 || len(r.All()) != 1000 {
			t.Errorf("%d reads in 500s gave figures to %d replicas", reads, len(r.All()))
		}
		r.follow("busy", spec.RPS, time.Second, "a")
		time.Sleep(3 * time.Second)
		if r.Total("busy") == nil {
			t.Error("a busy function waits behind the idle ones")
		}
	})
}

func TestAUsersReadIsFreshButNeitherFrequentNorSlow(t *testing.T) {
	withRig(t, func(t *testing.T, r *rig) {
		read := func(want *report.Usage, wait time.Duration) {
			t.Helper()
			began := time.Now()
			r.Refresh(t.Context(), "f")
			if got := r.Total("f"); (got == nil) != (want == nil) || got != nil && *got != *want || time.Since(began) != wait {
				t.Errorf("got %+v after %s, want %+v after %s", got, time.Since(began), want, wait)
			}
		}
		read(&report.Usage{}, 0) // It is asleep.
		r.set(5, "a")
		r.follow("f", spec.RPS, 0, "a")
		read(nil, refreshWait)
		time.Sleep(refreshGap)

		r.follow("f", spec.RPS, 0, "a", "b")
		r.set(5, "")
		read(&report.Usage{MilliCPU: 10, MemoryBytes: 20}, 0)
		r.set(7, "")
		read(&report.Usage{MilliCPU: 10, MemoryBytes: 20}, 0)
		time.Sleep(refreshGap)
		r.set(7, "b")
		read(&report.Usage{MilliCPU: 12, MemoryBytes: 20}, refreshWait)

		described := r.Describe("f", []report.Replica{{ID: "fa"}, {ID: "gone"}})
		if want := (report.ReplicaUsage{MilliCPU: 7, MilliCPULimit: 500, MemoryBytes: 10, MemoryLimitBytes: 64}); *described[0].Usage != want || described[1].Usage != nil {
			t.Errorf("got %+v and %+v", described[0].Usage, described[1].Usage)
		}
		r.follow("f", spec.RPS, 0)
		if left := r.All(); len(left) > 0 {
			t.Errorf("a function with no replica leaves %+v", left)
		}
	})
}
