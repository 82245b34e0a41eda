package swarm

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/docker/docker/api/types/container"
	"github.com/docker/docker/api/types/swarm"
	"github.com/docker/docker/pkg/stdcopy"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

const (
	// logIdlePeriod is how long a stream is silent before its task is looked at.
	logIdlePeriod = time.Second
	// maxLogIdlePeriods is how many such periods end a read that does not follow.
	maxLogIdlePeriods = 10
)

// LogSources implements orchestrators.Logs.
func (d *Driver) LogSources(ctx context.Context, owner orchestrators.Owner) ([]orchestrators.LogSource, error) {
	tasks, err := d.listTasks(ctx, owner)
	if err != nil {
		return nil, err
	}
	nodes, err := d.listNodes(ctx)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(tasks, oldestFirst)
	var sources []orchestrators.LogSource
	for _, task := range tasks {
		if hasStarted(task) && !nodes.lost(task) {
			sources = append(sources, orchestrators.LogSource{
				Workload: orchestrators.WorkloadID(labelsOf(task)[workloadLabel]),
				Replica:  orchestrators.ReplicaID(task.ID),
				Ended:    isFinal(task.Status.State),
			})
		}
	}
	return sources, nil
}

func hasStarted(task swarm.Task) bool {
	switch task.Status.State {
	case swarm.TaskStateStarting, swarm.TaskStateRunning, swarm.TaskStateComplete, swarm.TaskStateFailed, swarm.TaskStateShutdown:
		return task.Status.ContainerStatus != nil && task.Status.ContainerStatus.ContainerID != ""
	}
	return false
}

// ReadLogs implements orchestrators.Logs.
func (d *Driver) ReadLogs(ctx context.Context, query orchestrators.LogQuery, emit func(orchestrators.LogLine) error) error {
	task, _, err := d.engine.TaskInspectWithRaw(ctx, string(query.Source.Replica))
	if err != nil {
		return classify(err)
	}
	if !d.owns(labelsOf(task)) {
		return notFound("task %s: %w", task.ID, errNotOwned)
	}
	options := container.LogsOptions{
		ShowStdout: true, ShowStderr: true, Timestamps: true, Tail: "all",
		Follow: query.Follow && !isFinal(task.Status.State),
	}
	if query.Tail > 0 {
		options.Tail = strconv.Itoa(query.Tail)
	}
	if query.Since.Unix() > 0 {
		options.Since = query.Since.UTC().Format(time.RFC3339Nano)
	}

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stream := &logStream{}
	stream.activity.Store(1)
	go func() { cancel(d.awaitLogEnd(ctx, task.ID, options.Follow, stream)) }()
	body, err := d.engine.TaskLogs(ctx, task.ID, options)
	if err != nil {
		return logError(ctx, err)
	}
	defer body.Close()
	stream.body = body
	stream.activity.Add(1)

	var emitErr error
	deliver := func(line orchestrators.LogLine) error {
		emitErr = emit(line)
		return emitErr
	}
	stdout, stderr := newFrameWriter(deliver), newFrameWriter(deliver)
	_, err = stdcopy.StdCopy(stdout, stderr, stream)
	if emitErr != nil {
		return emitErr
	}
	if err := logError(ctx, err); err != nil {
		return err
	}
	if err := stdout.lines.Flush(); err != nil {
		return err
	}
	return stderr.lines.Flush()
}

var errTaskEnded = errors.New("the task has ended")

func logError(ctx context.Context, err error) error {
	switch cause := context.Cause(ctx); {
	case err == nil || errors.Is(cause, errTaskEnded):
		return nil
	case cause != nil:
		return classify(cause)
	}
	return classify(err)
}

// awaitLogEnd returns when a silent stream will bring no more. Swarm keeps a
// followed stream open after its task ends, and any stream while a node is frozen.
func (d *Driver) awaitLogEnd(ctx context.Context, taskID string, follow bool, stream *logStream) error {
	seen, idlePeriods, ended := stream.activity.Load(), 0, false
	for {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(logIdlePeriod):
		}
		if now := stream.activity.Load(); now != seen || now%2 == 0 {
			seen, idlePeriods = now, 0
			continue
		}
		idlePeriods++
		switch {
		case ended: // One more idle period has let the last lines through.
			return errTaskEnded
		case follow:
			// After an outage the next inspection will tell.
			task, _, err := d.engine.TaskInspectWithRaw(ctx, taskID)
			ended = isNotFound(classify(err)) || isFinal(task.Status.State) || d.isOnLostNode(ctx, task)
		case idlePeriods == maxLogIdlePeriods:
			return errors.New("the replica's node does not answer for its logs")
		}
	}
}

// isOnLostNode reports whether Swarm shut a task down with its node, which leaves its state running for ever.
func (d *Driver) isOnLostNode(ctx context.Context, task swarm.Task) bool {
	if !isFinal(task.DesiredState) {
		return false
	}
	nodes, err := d.listNodes(ctx)
	return err == nil && nodes.lost(task)
}

// logStream lets a wait for the engine be told from a wait for a slow caller.
type logStream struct {
	body io.Reader
	// activity grows as each wait for the engine starts and ends, so it is odd during one.
	activity atomic.Uint64
}

func (s *logStream) Read(p []byte) (int, error) {
	s.activity.Add(1)
	defer s.activity.Add(1)
	return s.body.Read(p)
}

// frameWriter takes one frame per write: a time, a space, and a line or a piece of a long one.
type frameWriter struct {
	lines *lines.Splitter
	time  time.Time
}

func newFrameWriter(emit func(orchestrators.LogLine) error) *frameWriter {
	w := &frameWriter{}
	w.lines = lines.NewSplitter(func(text string) error { return emit(orchestrators.LogLine{Time: w.time, Text: text}) })
	return w
}

func (w *frameWriter) Write(frame []byte) (int, error) {
	stamp, text, _ := bytes.Cut(frame, []byte(" "))
	if err := w.time.UnmarshalText(stamp); err != nil {
		return 0, errors.New("the engine sent a log line without its time")
	}
	_, err := w.lines.Write(text)
	return len(frame), err
}
