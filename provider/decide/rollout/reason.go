package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Reason says why a replica is not available.
type Reason struct {
	// Kind is for anyone who calls. Detail may name images, nodes and addresses, so it needs the login.
	Kind, Detail string
}

// Plain returns a reason that has nothing to hide.
func Plain(text string) Reason { return Reason{text, text} }

// Explain says, in an operator's words, why a workload lacks available replicas.
func Explain(seen Observed, revision *record.Revision) Reason { return explain(seen, revision, nil) }

func explain(seen Observed, revision *record.Revision, room []orchestrators.NodeRoom) Reason {
	has := func(state orchestrators.ReplicaState) bool {
		return slices.ContainsFunc(seen.Replicas, func(r orchestrators.Replica) bool { return r.State == state })
	}
	switch {
	case seen.OffNetwork:
		return Plain("it is moving to another network")
	case seen.LastFailure != nil && len(seen.Ready) == 0:
		return describe(*seen.LastFailure, revision, room)
	case seen.Unready != "":
		return Plain(seen.Unready)
	case seen.Unplaced != nil:
		return describe(*seen.Unplaced, revision, room)
	case seen.LastFailure != nil:
		return describe(*seen.LastFailure, revision, room)
	case has(orchestrators.Pulling):
		return Plain(DescribeState(orchestrators.Pulling))
	case has(orchestrators.Starting) || has(orchestrators.Running):
		return Plain(DescribeState(orchestrators.Starting))
	}
	return Plain(DescribeState(orchestrators.Pending))
}

// DescribeState says why a replica in this state is not available.
func DescribeState(state orchestrators.ReplicaState) string {
	switch state {
	case orchestrators.Pending:
		return "waiting for a node"
	case orchestrators.Pulling:
		return "pulling the image"
	case orchestrators.Stopping:
		return "stopping"
	}
	return "starting"
}

// DescribeFault says, in an operator's words, what went wrong with one of the revision's replicas.
func DescribeFault(fault orchestrators.Fault, revision *record.Revision) string {
	return describe(fault, revision, nil).Detail
}

func describe(fault orchestrators.Fault, revision *record.Revision, room []orchestrators.NodeRoom) Reason {
	s := revision.Spec
	switch fault.Kind {
	case orchestrators.ImageMissing:
		return Reason{"image not found", "image not found: " + s.Image}
	case orchestrators.ImageDenied:
		return Reason{"the registry denied access to the image", "the registry denied access to " + s.Image + ": check its name and the login"}
	case orchestrators.PullFailed:
		return Reason{"cannot pull the image", "cannot pull " + s.Image + ": " + fault.Detail}
	case orchestrators.Exited:
		if fault.MaybeOutOfMemory {
			return Plain(fmt.Sprintf("exit code %d: killed, perhaps at its memory limit of %s", fault.ExitCode, spec.FormatMemory(s.Limits.MemoryBytes)))
		}
		return Plain(fmt.Sprintf("exit code %d", fault.ExitCode))
	case orchestrators.OutOfMemory:
		if s.Limits.MemoryBytes == 0 {
			return Plain("out of memory: set limits.memory")
		}
		return Plain("out of memory at the limit of " + spec.FormatMemory(s.Limits.MemoryBytes))
	case orchestrators.Unhealthy:
		return Plain("it failed its health check")
	case orchestrators.NoRoom:
		return Plain("no node has " + shortage(s, room))
	case orchestrators.NoNode:
		return Reason{"no node matches", noNode(revision)}
	case orchestrators.NoAddress:
		return Plain("the network has no address left")
	}
	return Reason{"the orchestrator cannot start it", fault.Detail}
}

// noNode names all that a node must match, since no platform says which part failed.
func noNode(revision *record.Revision) string {
	var platforms, constraints, needs []string
	for _, constraint := range revision.Constraints() {
		constraints = append(constraints, constraint.Text)
	}
	for _, platform := range revision.Image.Platforms {
		platforms = append(platforms, platform.OS+"/"+platform.Arch)
	}
	if len(constraints) > 0 {
		needs = append(needs, "matches "+strings.Join(constraints, " and "))
	}
	for _, volume := range revision.Spec.Grants().Volumes {
		needs = append(needs, "has the volume "+volume.Source)
	}
	if gpus := spec.FormatGPUs(revision.Spec.Limits.GPUs); gpus != "" {
		needs = append(needs, "has "+gpus)
	}
	if len(platforms) > 0 {
		needs = append(needs, "runs "+strings.Join(platforms, " or "))
	}
	return "no node " + cmp.Or(strings.Join(needs, " and "), "can take a replica")
}

// shortage names what the spec reserves, leaving out what every node is known to have.
func shortage(s *spec.Spec, room []orchestrators.NodeRoom) string {
	memoryShort, cpuShort, gpusShort := len(room) == 0, len(room) == 0, len(room) == 0
	for _, node := range room {
		memoryShort = memoryShort || node.Free.Memory < node.Need.Memory
		cpuShort = cpuShort || node.Free.CPU < node.Need.CPU
		gpusShort = gpusShort || !node.Free.Covers(orchestrators.Amount{GPUs: node.Need.GPUs})
	}
	var lacking []string
	if memory := cmp.Or(s.Requests.MemoryBytes, s.Limits.MemoryBytes); memory > 0 && memoryShort {
		lacking = append(lacking, spec.FormatMemory(memory))
	}
	if cpu := cmp.Or(s.Requests.MilliCPU, s.Limits.MilliCPU); cpu > 0 && cpuShort {
		lacking = append(lacking, spec.FormatCPU(cpu))
	}
	if gpus := spec.FormatGPUs(s.Limits.GPUs); gpus != "" && gpusShort {
		lacking = append(lacking, gpus)
	}
	if len(lacking) == 0 {
		return "room for another replica"
	}
	return strings.Join(lacking, " and ") + " free"
}
