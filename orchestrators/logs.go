package orchestrators

import (
	"context"
	"time"
)

// MaxLogLineBytes is where a long line is split.
const MaxLogLineBytes = 64 << 10

// LogSource is a replica, running or ended, whose output the platform may still have.
type LogSource struct {
	Workload WorkloadID
	Replica  ReplicaID
	// Ended says that the replica will write no more.
	Ended bool
}

// LogQuery selects the output of one replica.
type LogQuery struct {
	Source LogSource
	// Tail keeps only the last lines written so far. Zero keeps all.
	Tail int
	// Since drops the lines that are known to be older.
	Since  time.Time
	Follow bool
}

// LogLine is one line of stdout or stderr, without its line ending.
type LogLine struct {
	Time time.Time
	Text string
}

// Logs reads what replicas print.
type Logs interface {
	// LogSources lists a function's replicas that have started, oldest first,
	// but for those on nodes that are down.
	LogSources(ctx context.Context, owner Owner) ([]LogSource, error)

	// ReadLogs calls emit for each line, oldest first and never concurrently,
	// in bounded memory. With Follow it goes on until the replica or ctx ends.
	// It stops at emit's first error, and returns it.
	ReadLogs(ctx context.Context, query LogQuery, emit func(LogLine) error) error
}
