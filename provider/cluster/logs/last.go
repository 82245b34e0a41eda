package logs

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

const (
	lastBytes = 4 << 10
	// lastTimeout is short, since a rollback waits for it.
	lastTimeout = time.Second
	lastPoll    = 100 * time.Millisecond
	// lastBatch replicas are read together, so that a silent node does not hide the others.
	lastBatch = 4
)

// Last returns the end of what the workload's latest replica to print anything
// printed, or nil if none did. It takes at most a second.
func Last(ctx context.Context, source orchestrators.Logs, w orchestrators.WorkloadID) *report.LastOutput {
	ctx, cancel := context.WithTimeout(ctx, lastTimeout)
	defer cancel()
	// A replica can fail its calls before the orchestrator knows that it runs, or has its first lines.
	for {
		if output := readNewest(ctx, source, w); output != nil || !pace.Sleep(ctx, lastPoll) {
			return output
		}
	}
}

func readNewest(ctx context.Context, source orchestrators.Logs, w orchestrators.WorkloadID) *report.LastOutput {
	all, err := source.LogSources(ctx, w.Owner())
	if err != nil {
		return nil
	}
	var newestFirst []orchestrators.LogSource
	for _, replica := range slices.Backward(all) {
		if replica.Workload == w {
			newestFirst = append(newestFirst, replica)
		}
	}
	for batch := range slices.Chunk(newestFirst, lastBatch) {
		outputs := make([]report.LastOutput, len(batch))
		var reads sync.WaitGroup
		for i, replica := range batch {
			reads.Go(func() { outputs[i] = readLast(ctx, source, replica) })
		}
		reads.Wait()
		for _, output := range outputs {
			if len(output.Text) > 0 {
				return &output
			}
		}
	}
	return nil
}

func readLast(ctx context.Context, source orchestrators.Logs, replica orchestrators.LogSource) report.LastOutput {
	output := report.LastOutput{Instance: string(replica.Replica)}
	// Each line takes at least one byte. What was read before a failure is still worth keeping.
	_ = source.ReadLogs(ctx, orchestrators.LogQuery{Source: replica, Tail: lastBytes}, func(line orchestrators.LogLine) error {
		output.Time = line.Time
		output.Text = append(append(output.Text, line.Text...), '\n')
		output.Text = output.Text[max(0, len(output.Text)-lastBytes):]
		return nil
	})
	output.Text = slices.Clone(output.Text)
	return output
}
