package nomad

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

// Task events that the SDK has no names for.
const (
	taskAwaitingShutdown = "Waiting for shutdown delay"
	taskHookFailed       = "Task hook failed"
)

// eventSummary is what a task's events say. Nomad keeps the last ten.
type eventSummary struct {
	// pulling says that a download has begun and nothing has come of it yet.
	pulling bool
	// interrupted says that the task has failed or been told to restart, and has not started since.
	interrupted bool
	killed      bool
	// exits have only their time and fault. failures also counts those that Nomad has forgotten.
	exits    []orchestrators.Exit
	failures int
}

func summarizeEvents(task *api.TaskState) eventSummary {
	var (
		summary eventSummary
		// signalled says that the platform has signalled the task, so that its exit is no new failure.
		signalled bool
	)
	for _, event := range task.Events {
		if fault := eventFault(event); fault != nil && !signalled && !summary.killed {
			summary.exits = append(summary.exits, orchestrators.Exit{At: time.Unix(0, event.Time), Serial: event.Time, Fault: *fault})
			summary.pulling, summary.interrupted = false, true
		}
		switch event.Type {
		case api.TaskDriverMessage:
			summary.pulling = summary.pulling || containsAny(event.DisplayMessage, "Downloading image", "image pull progress")
		case api.TaskStarted:
			summary.pulling, summary.interrupted, signalled = false, false, false
		case api.TaskRestartSignal:
			summary.interrupted, signalled = true, true
		case api.TaskRestarting:
			summary.interrupted, signalled = true, false
		case taskAwaitingShutdown:
			// A restart waits out the delay too.
			summary.killed = summary.killed || !signalled
		case api.TaskKilling:
			summary.killed = true
		}
	}
	if len(summary.exits) > 0 {
		summary.failures = max(len(summary.exits), int(task.Restarts))
	}
	return summary
}

// eventFault returns the failure that an event tells of, if any.
func eventFault(event *api.TaskEvent) *orchestrators.Fault {
	fault := &orchestrators.Fault{Kind: orchestrators.OtherFault, Detail: lines.Redact(cmp.Or(event.DisplayMessage, event.Type))}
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

// namesAndURLs matches the words of an error that may hold an image's name, which can be any word.
var namesAndURLs = regexp.MustCompile(`\S*/\S*`)

// driverFaultKind reads an error of the form "Failed to pull `IMAGE`: CAUSE". The cause
// is in the words of the registry, and of Docker's own image store or containerd's.
func driverFaultKind(text string) orchestrators.FaultKind {
	_, cause, _ := strings.Cut(strings.ToLower(text), "`: ")
	cause = namesAndURLs.ReplaceAllString(cause, "")
	switch {
	case strings.HasPrefix(text, "Failed to find docker auth"):
		return orchestrators.PullFailed // the client's credential helper
	case !strings.HasPrefix(text, "Failed to pull"):
		return orchestrators.OtherFault
	case containsAny(cause, "no matching manifest", "no match for platform", "failed to register layer", "failed to extract layer"):
		return orchestrators.PullFailed // the registry did answer, whatever words follow
	case containsAny(cause, "denied", "unauthorized", "not authorized", "forbidden", "authentication required", "authorization failed", "no basic auth credentials", "token has expired"):
		return orchestrators.ImageDenied
	case containsAny(cause, "not found", "manifest unknown", "name unknown", "not known to registry"):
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
		case containsAny(all, "memory", "cpu", "devices"):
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
