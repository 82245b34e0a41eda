package swarm

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

const killedExitCode = 128 + 9

var nonZeroExit = regexp.MustCompile(`non-zero exit \((\d+)\)`)

// pullErrors are the texts of both of the engine's image stores. The first match counts.
// None matches within an image's name, which has no spaces.
var pullErrors = []struct {
	kind orchestrators.FaultKind
	text *regexp.Regexp
}{
	{orchestrators.ImageDenied, regexp.MustCompile(`(?i)pull access denied|(^|: )(denied|unauthorized|forbidden)(: | -|$)|no basic auth credentials|` +
		`authentication required|access to the resource is denied|401 Unauthorized|403 Forbidden`)},
	{orchestrators.ImageMissing, regexp.MustCompile(`(?i)(manifest for|repository) \S+ not found|(manifest|name) unknown|failed to resolve reference .*: not found$`)},
	// Before Docker 29.7 a node only logs why a pull failed, and then finds "No such image".
	{orchestrators.PullFailed, regexp.MustCompile(`(?i)No such image|https?://|error from registry|error pulling image|toomanyrequests|no matching manifest|` +
		`unexpected (HTTP )?status|error parsing HTTP|unsupported media type|unknown blob|layer verification failed|` +
		`failed to (resolve reference|copy|register layer|extract layer)|^unexpected EOF$`)},
}

// failureOf returns why a task ended, unless it has not or Swarm stopped it.
func failureOf(task swarm.Task) *orchestrators.Fault {
	state, detail := task.Status.State, lines.Redact(task.Status.Err)
	switch {
	case task.DesiredState == swarm.TaskStateRemove, strings.Contains(detail, "no longer meets constraints"):
		return nil
	case state == swarm.TaskStateComplete:
		return &orchestrators.Fault{Kind: orchestrators.Exited, Detail: "task: exit (0)"}
	case state != swarm.TaskStateFailed && state != swarm.TaskStateRejected:
		return nil
	}
	fault := &orchestrators.Fault{Kind: orchestrators.OtherFault, Detail: detail}
	if exit := nonZeroExit.FindStringSubmatch(detail); exit != nil {
		fault.Kind = orchestrators.Exited
		fault.ExitCode, _ = strconv.Atoi(exit[1])
	}
	switch {
	case strings.Contains(detail, "unhealthy container"):
		fault.Kind = orchestrators.Unhealthy
	case strings.Contains(detail, "OOM-killed"):
		fault.Kind = orchestrators.OutOfMemory
	case fault.ExitCode == killedExitCode: // Swarm reports every SIGKILL alike.
		fault.MaybeOutOfMemory = hasMemoryLimit(task)
	case state == swarm.TaskStateRejected: // It never started.
		fault.Kind = rejectionKind(detail)
	}
	return fault
}

func exitOf(task swarm.Task, fault orchestrators.Fault, nodes nodesByID) orchestrators.Exit {
	exit := orchestrators.Exit{
		Replica: orchestrators.ReplicaID(task.ID), At: task.Status.Timestamp, Slot: task.Slot, Serial: task.CreatedAt.UnixNano(),
		NodeID: task.NodeID, NodeName: nodes[task.NodeID].Description.Hostname, Fault: fault,
	}
	if container := task.Status.ContainerStatus; container != nil {
		exit.Container = container.ContainerID
	}
	return exit
}

func rejectionKind(detail string) orchestrators.FaultKind {
	for _, known := range pullErrors {
		if known.text.MatchString(detail) {
			return known.kind
		}
	}
	return orchestrators.OtherFault
}

func hasMemoryLimit(task swarm.Task) bool {
	resources := task.Spec.Resources
	return resources != nil && resources.Limits != nil && resources.Limits.MemoryBytes > 0
}
