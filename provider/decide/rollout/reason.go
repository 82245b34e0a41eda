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

// Explain says, in an operator's words, why a workload lacks available replicas.
func Explain(seen Observed, revision *record.Revision) string { return explain(seen, revision, nil) }

func explain(seen Observed, revision *record.Revision, room []orchestrators.NodeRoom) string {
	has := func(state orchestrators.ReplicaState) bool {
		return slices.ContainsFunc(seen.Replicas, func(r orchestrators.Replica) bool { return r.State == state })
	}
	switch {
	case seen.LastFailure != nil && len(seen.Ready) == 0:
		return describe(*seen.LastFailure, revision, room)
	case seen.Unready != "":
		return seen.Unready
	case seen.Unplaced != nil:
		return describe(*seen.Unplaced, revision, room)
	case seen.LastFailure != nil:
		return describe(*seen.LastFailure, revision, room)
	case has(orchestrators.Pulling):
		return DescribeState(orchestrators.Pulling)
	case has(orchestrators.Starting) || has(orchestrators.Running):
		return DescribeState(orchestrators.Starting)
	}
	return DescribeState(orchestrators.Pending)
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

func describe(fault orchestrators.Fault, revision *record.Revision, room []orchestrators.NodeRoom) string {
	s := revision.Spec
	switch fault.Kind {
	case orchestrators.ImageMissing:
		return "image not found: " + s.Image
	case orchestrators.ImageDenied:
		return "the registry denied access to " + s.Image + ": check its name and the login"
	case orchestrators.PullFailed:
		return "cannot pull " + s.Image + ": " + fault.Detail
	case orchestrators.Exited:
		return fmt.Sprintf("exit code %d", fault.ExitCode)
	case orchestrators.OutOfMemory:
		if s.Limits.MemoryBytes == 0 {
			return "out of memory: set limits.memory"
		}
		return "out of memory at the limit of " + spec.FormatMemory(s.Limits.MemoryBytes)
	case orchestrators.Unhealthy:
		return "it failed its health check"
	case orchestrators.NoRoom:
		return "no node has " + shortage(s, room)
	case orchestrators.NoNode:
		if len(s.Constraints) == 0 {
			return "no node can take a replica"
		}
		return "no node matches " + strings.Join(s.Sent.Constraints, " and ")
	case orchestrators.NoAddress:
		return "the network has no address left"
	}
	return fault.Detail
}

// shortage names what the spec reserves, leaving out what every node is known to have.
func shortage(s *spec.Spec, room []orchestrators.NodeRoom) string {
	memoryShort, cpuShort := len(room) == 0, len(room) == 0
	for _, node := range room {
		memoryShort = memoryShort || node.Free.Memory < node.Need.Memory
		cpuShort = cpuShort || node.Free.CPU < node.Need.CPU
	}
	var lacking []string
	if memory := cmp.Or(s.Requests.MemoryBytes, s.Limits.MemoryBytes); memory > 0 && memoryShort {
		lacking = append(lacking, spec.FormatMemory(memory))
	}
	if cpu := cmp.Or(s.Requests.MilliCPU, s.Limits.MilliCPU); cpu > 0 && cpuShort {
		lacking = append(lacking, spec.FormatCPU(cpu))
	}
	if len(lacking) == 0 {
		return "room for another replica"
	}
	return strings.Join(lacking, " and ") + " free"
}
