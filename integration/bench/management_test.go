//go:build bench

package bench

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// fleet is an installation that grows.
type fleet struct {
	*harness.Provider
	installation string
	// subject is the function that is read and woken.
	subject *harness.Function
	wrk     wrk
	size    int
}

func BenchmarkManagement(b *testing.B) {
	f := &fleet{wrk: startWrk(b), size: 1}
	f.Provider, f.installation = startProvider(b)
	f.subject = deployMany(b, f.Client, 1, harness.Abrupt, cluster.On(cluster.Main))[0]
	f.measure(b)
	f.size += len(deployMany(b, f.Client, 49))
	for _, size := range []int{100, 1000} {
		f.addSleepers(b, size)
		f.idle(b)
		f.measure(b)
	}
	f.commands(b)
}

// addSleepers copies the record of a function that sleeps, since a deploy would start a container for each.
func (f *fleet) addSleepers(b *testing.B, size int) {
	sleep(b, f.subject)
	driver := cluster.Driver(b, f.installation)
	keyOf := func(id spec.ID) orchestrators.RecordKey {
		return orchestrators.RecordKey("function-" + record.Handle(id))
	}
	stored, err := driver.GetRecord(b.Context(), keyOf(spec.ID{Name: f.subject.Name, Namespace: f.subject.Namespace}))
	must.OK(b, err)
	model, err := record.Decode[record.Function](stored.Data)
	must.OK(b, err)

	var writes errgroup.Group
	writes.SetLimit(4)
	for ; f.size < size; f.size++ {
		copied := model.Clone()
		copied.ID.Name = fmt.Sprint("sleeper", f.size)
		copied.Target = orchestrators.WorkloadID(record.Handle(copied.ID) + "-aaaaaa")
		copied.Serving, copied.Workloads[0].ID = copied.Target, copied.Target
		data, err := record.Encode(copied)
		must.OK(b, err)
		writes.Go(func() error {
			_, err := driver.PutRecord(b.Context(), orchestrators.Record{Key: keyOf(copied.ID), Data: data})
			return err
		})
	}
	must.OK(b, writes.Wait())
	harness.Eventually(b, 5*time.Minute, "a workload for each", func() error {
		time.Sleep(2 * time.Second)
		workloads, err := driver.ListWorkloads(b.Context())
		if len(workloads) != size {
			return fmt.Errorf("there are %d (error: %w)", len(workloads), err)
		}
		return nil
	})
	f.subject.Call(b, "/").Want(b, http.StatusOK)
}

func (f *fleet) row(cells ...string) {
	row(append([]string{fmt.Sprint(f.size, " functions")}, cells...)...)
}

func (f *fleet) measure(b *testing.B) {
	f.restart(b)
	f.reads(b)
	f.writes(b)
	var cold wakes
	for range 5 {
		sleep(b, f.subject)
		cold.add(b, f.subject)
	}
	f.row("wake", spread(cold.answered), "listening to answer: "+spread(cold.afterListening))
}

func (f *fleet) restart(b *testing.B) {
	var samples []time.Duration
	for range 3 {
		f.Stop(b)
		f.Start(b)
		samples = append(samples, f.PrintedAt(b, "ready: ").Sub(f.StartedAt(b)))
	}
	f.row("start until ready", ms(median(samples)))
}

// orchestratorCPU returns the seconds that the manager's engine or the server has used.
func orchestratorCPU(b *testing.B) float64 {
	name := map[string]string{harness.Swarm: "dockerd", harness.Nomad: "nomad"}[cluster.Orchestrator]
	ticks, err := strconv.ParseFloat(cluster.Control.Exec(b, "sh", "-c", `awk '{print $14 + $15}' /proc/$(pgrep -ox `+name+`)/stat`), 64)
	must.OK(b, err)
	return ticks / 100
}

func (f *fleet) idle(b *testing.B) {
	// The longer window holds one of the provider's full reads.
	const with, without = 60, 15
	sample := func() (cpu, requests, platform float64) {
		return f.MustMetric(b, "process_cpu_seconds_total"), f.MustMetric(b, "faas_caravan_orchestrator_requests_total"), orchestratorCPU(b)
	}
	time.Sleep(3 * time.Second)
	cpu0, requests0, platform0 := sample()
	time.Sleep(with * time.Second)
	cpu1, requests1, platform1 := sample()
	resident := f.MustMetric(b, "process_resident_memory_bytes")

	f.Stop(b)
	alone := orchestratorCPU(b)
	time.Sleep(without * time.Second)
	alone = (orchestratorCPU(b) - alone) / without
	f.Start(b)
	f.row("idle", fmt.Sprintf("%.1f%% of a core", (cpu1-cpu0)/with*100), fmt.Sprintf("%.0f MB", resident/1e6),
		fmt.Sprintf("%.1f requests a second", (requests1-requests0)/with), fmt.Sprintf("adds %.1f%% to the orchestrator", ((platform1-platform0)/with-alone)*100))
}

func (f *fleet) reads(b *testing.B) {
	login := "Authorization: Basic " + base64.StdEncoding.EncodeToString([]byte(harness.User+":"+cluster.Password))
	replica := findReplicas(b, f.installation, f.subject)[f.subject.Name][0]
	s := f.wrk.race(b, 32, 3, side{f.InnerURL(b), []string{get(f.subject.StatusPath()+"&usage=false", login)}}, side{"http://" + replica, []string{tiny("")}})
	f.row("status, a second", s[0].String(), "direct: "+s[1].String(), ratio(s[0].rate, s[1].rate))
	f.row("list", ms(medianOf(21, func() { f.Get(b, "/system/functions").Want(b, http.StatusOK) })))
}

func (f *fleet) writes(b *testing.B) {
	var deploys, updates, scales, deletes []time.Duration
	for range 3 {
		fn := f.NewFunction(b, harness.Image(cluster.Images.PlainByDigest), harness.Abrupt)
		deploys = append(deploys, timed(func() { fn.Create(b) }))
		fn.WaitSettled(b)
		updates = append(updates, timed(func() { fn.Update(b, harness.Version("2")) }))
		fn.WaitReplaced(b)
		scales = append(scales, timed(func() { fn.Scale(b, 2) }))
		fn.WaitSettled(b)
		deletes = append(deletes, timed(func() { fn.Delete(b) }))
		fn.WaitContainers(b, 0)
	}
	f.row("deploy "+ms(median(deploys)), "update "+ms(median(updates)), "scale "+ms(median(scales)), "delete "+ms(median(deletes)))
}

func (f *fleet) commands(b *testing.B) {
	name := f.subject.Name
	f.subject.Update(b, harness.Version("2"))
	f.subject.WaitReplaced(b)
	for _, line := range []string{
		"version", "status", "status " + name, "rollout status " + name, "rollout history " + name, "rollout undo " + name, "doctor --orchestrator " + cluster.Orchestrator,
	} {
		f.row(strings.Replace(line, name, "NAME", 1), ms(medianOf(3, func() {
			if exit := harness.Run(b, f.Command(b, strings.Fields(line)...)); exit.Code != 0 {
				b.Errorf("%s: %+v", line, exit)
			}
		})))
	}
}
