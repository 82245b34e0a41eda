package memory

import (
	"context"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// LogSources implements orchestrators.Logs.
func (d *Driver) LogSources(ctx context.Context, owner orchestrators.Owner) (sources []orchestrators.LogSource, err error) {
	err = d.request(ctx, func(in *installation) error {
		for _, w := range in.workloads {
			if w.removed || w.spec.ID.Owner() != owner {
				continue
			}
			for _, r := range w.ran {
				sources = append(sources, orchestrators.LogSource{Workload: w.spec.ID, Replica: r.ID, Ended: !w.runs(r.ID)})
			}
		}
		return nil
	})
	return sources, err
}

// ReadLogs gives the image's lines, all printed at the replica's start.
func (d *Driver) ReadLogs(ctx context.Context, query orchestrators.LogQuery, emit func(orchestrators.LogLine) error) error {
	var lines []orchestrators.LogLine
	running := false
	look := func(in *installation) error {
		lines, running = nil, false
		w := in.workload(query.Source.Workload)
		if w == nil {
			return nil
		}
		running = w.runs(query.Source.Replica)
		for _, r := range w.ran {
			if r.ID == query.Source.Replica && !r.StartedAt.Before(query.Since) {
				for _, text := range d.cluster.config.Images[w.spec.Image].Lines {
					lines = append(lines, orchestrators.LogLine{Time: r.StartedAt, Text: text})
				}
			}
		}
		return nil
	}
	if err := d.request(ctx, look); err != nil {
		return err
	}
	if query.Tail > 0 {
		lines = lines[max(0, len(lines)-query.Tail):]
	}
	for _, line := range lines {
		if err := emit(line); err != nil {
			return err
		}
	}
	for query.Follow && running {
		time.Sleep(watchInterval)
		if err := d.request(ctx, look); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) runs(id orchestrators.ReplicaID) bool {
	return slices.ContainsFunc(w.replicas, func(r *replica) bool { return r.ID == id })
}
