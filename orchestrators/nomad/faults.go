package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

// Task events that the SDK has no names for.
const (
	taskAwaitingShutdown = "Waiting for shutdown delay"
	taskHookFailed       = "Task hook failed"
)

// history is what a task's events say. Nomad keeps the last ten.
type history struct {
	// pulling says that a download has begun and nothing has come of it yet.
	pulling bool
	// interrupted says that the task has failed or been told to restart, and has not started since.
	interrupted bool
	killed      bool
	// fault is the latest of the failures, and faultTime its time in Unix nanoseconds.
	fault     *orchestrators.Fault
	faultTime int64
	failures  int
}

func readHistory(task *api.TaskState) history {
	var (
		past history
		// asked says that the platform has signalled the task, so that its exit is no new failure.
		asked bool
	)
	for _, event := range task.Events {
		if fault := eventFault(event); fault != nil && !asked && !past.killed {
			past.fault, past.faultTime = fault, event.Time
			past.failures++
			past.pulling, past.interrupted = false, true
		}
		switch event.Type {
		case api.TaskDriverMessage:
			past.pulling = past.pulling || containsAny(event.DisplayMessage, "Downloading image", "image pull progress")
		case api.TaskStarted:
			past.pulling, past.interrupted, asked = false, false, false
		case api.TaskRestartSignal:
			past.interrupted, asked = true, true
		case api.TaskRestarting:
			past.interrupted, asked = true, false
		case taskAwaitingShutdown:
			// A restart waits out the delay too.
			past.killed = past.killed || !asked
		case api.TaskKilling:
			past.killed = true
		}
	}
	if past.fault != nil {
		past.failures = max(past.failures, int(task.Restarts))
	}
	return past
}

// eventFault returns the failure that an event tells of, if any.
func eventFault(event *api.TaskEvent) *orchestrators.Fault {
	fault := &orchestrators.Fault{Kind: orchestrators.OtherFault, Detail: lines.Join(cmp.Or(event.DisplayMessage, event.Type))}
	switch event.Type {
	case api.TaskTerminated:
		fault.Kind, fault.ExitCode = orchestrators.Exited, event.ExitCode
		if event.Details["oom_killed"] == "true" {
			fault.Kind = orchestrators.OutOfMemory
		}
	case api.TaskRestartSignal:
		if !strings.HasPrefix(event.RestartReason, "healthcheck:") {
			return nil
		}
		fault.Kind = orchestrators.Unhealthy
	case api.TaskDriverFailure:
		fault.Kind = driverFaultKind(event.DriverError)
	case api.TaskSetupFailure, api.TaskFailedValidation, taskHookFailed:
	case api.TaskKilling:
		if !event.FailsTask {
			return nil
		}
	default:
		return nil
	}
	return fault
}

// driverFaultKind reads an error of the form "Failed to pull `IMAGE`: CAUSE".
func driverFaultKind(text string) orchestrators.FaultKind {
	_, cause, _ := strings.Cut(strings.ToLower(text), "`: ")
	switch {
	case !strings.HasPrefix(text, "Failed to pull"):
		return orchestrators.OtherFault
	case containsAny(cause, "access denied", "denied: ", "unauthorized: ", "authentication required", "no basic auth credentials", "401 unauthorized", "403 forbidden"):
		return orchestrators.ImageDenied
	case containsAny(cause, "not found", "manifest unknown", "name unknown"):
		return orchestrators.ImageMissing
	}
	return orchestrators.PullFailed
}

// placementFault says why the scheduler found no node.
func placementFault(metric *api.AllocationMetric) *orchestrators.Fault {
	exhausted := slices.Sorted(maps.Keys(metric.DimensionExhausted))
	switch {
	case len(metric.QuotaExhausted) > 0:
		return &orchestrators.Fault{Kind: orchestrators.OtherFault, Detail: "quota: " + strings.Join(metric.QuotaExhausted, ", ")}
	case len(exhausted) > 0:
		fault := &orchestrators.Fault{Kind: orchestrators.OtherFault, Detail: onNodes("%s exhausted", metric.DimensionExhausted)}
		switch all := strings.Join(exhausted, " "); {
		case containsAny(all, "memory", "cpu"):
			fault.Kind = orchestrators.NoRoom
		case strings.Contains(all, "network"):
			fault.Kind = orchestrators.NoAddress
		}
		return fault
	case len(metric.ConstraintFiltered) > 0:
		return &orchestrators.Fault{Kind: orchestrators.NoNode, Detail: onNodes("ruled out by %s", metric.ConstraintFiltered)}
	}
	return &orchestrators.Fault{Kind: orchestrators.NoNode, Detail: "no eligible node is up in the job's datacenters and node pool"}
}

// onNodes lists causes, each with the number of nodes that it holds for.
func onNodes(format string, causes map[string]int) string {
	var parts []string
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		parts = append(parts, fmt.Sprintf(format, cause)+fmt.Sprintf(" on %d node(s)", causes[cause]))
	}
	return lines.Join(strings.Join(parts, "; "))
}
