package conformance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func watchHints(r *rig) {
	ctx, stop := context.WithCancel(r.Context())
	var watching sync.WaitGroup
	defer watching.Wait()
	defer stop()
	var mu sync.Mutex
	var hints []orchestrators.Hint
	watching.Go(func() {
		err := r.driver.Watch(ctx, func(hint orchestrators.Hint) {
			mu.Lock()
			defer mu.Unlock()
			hint.Version = 0
			hints = append(hints, hint)
		})
		if ctx.Err() == nil {
			r.Errorf("the watch broke: %v", err)
		}
	})
	expect := func(what string, want orchestrators.Hint) {
		r.Helper()
		r.await("a hint of "+what, func() bool {
			mu.Lock()
			defer mu.Unlock()
			defer func() { hints = nil }()
			return slices.Contains(hints, want)
		})
	}

	expect("the start", orchestrators.Hint{Everything: true})
	for _, key := range []orchestrators.RecordKey{"watched", orchestrators.MembersRecord} {
		record := must.Value(r.put(key, 0, "one"))
		expect("a new record", orchestrators.Hint{Record: key})
		record = must.Value(r.put(key, record.Version, "two"))
		expect("a changed record", orchestrators.Hint{Record: key})
		must.OK(r.T, r.driver.DeleteRecord(ctx, key, record.Version))
		expect("a deleted record", orchestrators.Hint{Record: key})
	}
	spec := r.spec("watched-aaaaaa", r.images.Serving)
	must.OK(r.T, r.driver.CreateWorkload(ctx, spec, 0))
	expect("a new workload", orchestrators.Hint{Owner: "watched"})
	must.OK(r.T, r.driver.RemoveWorkload(ctx, spec.ID))
	expect("a removed workload", orchestrators.Hint{Owner: "watched"})
}

func logs(r *rig) {
	ctx, spec := r.Context(), r.spec("logs-aaaaaa", r.images.Serving)
	must.OK(r.T, r.driver.CreateWorkload(ctx, spec, 1))
	w := r.awaitRunning(spec.ID, 1)
	var sources []orchestrators.LogSource
	r.await("a source", func() bool {
		sources = must.Value(r.driver.LogSources(ctx, "logs"))
		return len(sources) > 0
	})
	if want := (orchestrators.LogSource{Workload: spec.ID, Replica: w.Replicas[0].ID}); len(sources) != 1 || sources[0] != want {
		r.Fatalf("the sources are %+v, want %+v", sources, want)
	}

	enough := errors.New("enough")
	var first orchestrators.LogLine
	err := r.driver.ReadLogs(ctx, orchestrators.LogQuery{Source: sources[0], Follow: true}, func(line orchestrators.LogLine) error {
		first = line
		return enough
	})
	if !errors.Is(err, enough) || !strings.HasSuffix(first.Text, FirstLine) || first.Time.IsZero() {
		r.Errorf("following gave %+v and %v", first, err)
	}

	// Following ends with the replica.
	stop := sync.OnceValue(func() error { return r.driver.ScaleWorkload(ctx, spec.ID, w.Version, 0) })
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	must.OK(r.T, r.driver.ReadLogs(ctx, orchestrators.LogQuery{Source: sources[0], Tail: 1, Follow: true}, func(orchestrators.LogLine) error { return stop() }))
}
