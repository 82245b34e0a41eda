package console_test

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// startWithSleepers copies one sleeping function, since deploying each would take the fake cluster an hour.
func (r *rig) startWithSleepers(count int) node {
	first, driver := r.start(), r.cluster.Driver("test")
	id := spec.ID{Name: "original", Namespace: spec.DefaultNamespace}
	first.deployed("POST", id.Name, "one")
	first.manage("POST", "/system/scale-function/original", `{"replicas":0}`)
	first.logIn(password).sees("/functions/original", "It is asleep")
	time.Sleep(time.Second) // for the drain's last write
	first.stop()

	key := func(id spec.ID) orchestrators.RecordKey {
		return orchestrators.RecordKey("function-" + record.Handle(id))
	}
	original := must.Value(record.Decode[record.Function](must.Value(driver.GetRecord(r.Context(), key(id))).Data))
	text, workload := string(must.Value(json.Marshal(original))), driver.Spec(original.Serving)
	for i := range count - 1 {
		var f record.Function
		copied := spec.ID{Name: fmt.Sprint("fn-", i), Namespace: id.Namespace}
		must.OK(r, json.Unmarshal([]byte(strings.ReplaceAll(text, string(record.Owner(id)), string(record.Owner(copied)))), &f))
		f.ID, workload.ID = copied, f.Serving
		must.Value(driver.PutRecord(r.Context(), orchestrators.Record{Key: key(copied), Data: must.Value(record.Encode(&f))}))
		must.OK(r, driver.CreateWorkload(r.Context(), workload, 0))
	}
	return r.start()
}

// BenchmarkFirstPage times the request for the list until the whole page has come.
func BenchmarkFirstPage(b *testing.B) {
	admin := newRig(b).startWithSleepers(10_000).logIn(password)
	admin.sees("/", "0 awake · 10,000 asleep")
	time.Sleep(5 * time.Second) // for each function's first pass
	var times []time.Duration
	for range 21 {
		began := time.Now()
		admin.page("/")
		times = append(times, time.Since(began))
	}
	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(slices.Max(times).Seconds()*1000, "worst-ms")
}
