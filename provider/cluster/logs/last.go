package logs

import (
	"context"
	"slices"
	"strings"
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

	// An event has up to eventLines, from among the replica's last eventTail.
	eventLines, eventBytes, eventTail = 10, 1 << 10, 200
	// lateLine is how long after an exit a platform may date a line that came before it.
	lateLine = time.Second
)

// Last returns the end of what the workload's latest replica to print anything
// printed, or nil if none did. It takes at most a second.
func Last(ctx context.Context, source orchestrators.Logs, w orchestrators.WorkloadID) *report.LastOutput {
	ctx, cancel := context.WithTimeout(ctx, lastTimeout)
	defer cancel()
	// A replica can fail its calls before the orchestrator knows that it runs, or has its first lines.
	for {
		if output := Newest(ctx, source, w); output != nil || !pace.Sleep(ctx, lastPoll) {
			return output
		}
	}
}

// Newest is Last with one look, for as long as ctx lasts.
func Newest(ctx context.Context, source orchestrators.Logs, w orchestrators.WorkloadID) *report.LastOutput {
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

// LinesUpTo returns the last few lines that a replica printed up to a time. On
// Nomad the lines of its next start follow in the same log.
func LinesUpTo(ctx context.Context, source orchestrators.Logs, replica orchestrators.LogSource, end time.Time) string {
	var lines []string
	// What was read before a failure is still worth keeping.
	_ = source.ReadLogs(ctx, orchestrators.LogQuery{Source: replica, Tail: eventTail}, func(line orchestrators.LogLine) error {
		if line.Time.Before(end.Add(lateLine)) && strings.TrimSpace(line.Text) != "" {
			lines = append(lines[max(0, len(lines)+1-eventLines):], line.Text[:min(len(line.Text), eventBytes)])
		}
		return nil
	})
	for len(strings.Join(lines, "\n")) > eventBytes {
		lines = lines[1:]
	}
	return strings.ToValidUTF8(strings.Join(lines, "\n"), "\uFFFD")
}
