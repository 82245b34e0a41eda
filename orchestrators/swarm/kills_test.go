package swarm

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"sync/atomic"
	"testing"
	"time"

	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func TestExitsTakeTheAgentsWord(t *testing.T) {
	cases := []struct {
		code  int
		said  protocol.Kill
		kind  orchestrators.FaultKind
		maybe bool
	}{
		{137, protocol.Killed, orchestrators.OutOfMemory, false},
		{1, protocol.Killed, orchestrators.OutOfMemory, false},
		{3, protocol.Killed, orchestrators.OutOfMemory, false},
		{137, protocol.NotKilled, orchestrators.Exited, false},
		{137, "", orchestrators.Exited, true},
		{3, protocol.Suspected, orchestrators.Exited, false},
		{137, protocol.Suspected, orchestrators.OutOfMemory, false},
		{1, protocol.Suspected, orchestrators.OutOfMemory, false},
	}
	var tasks []swarm.Task
	said := map[string]protocol.Kill{}
	for i, c := range cases {
		id := fmt.Sprint("c", i)
		tasks = append(tasks, swarm.Task{
			ID: id, Slot: i, NodeID: "n", DesiredState: swarm.TaskStateShutdown,
			Spec: swarm.TaskSpec{Resources: &swarm.ResourceRequirements{Limits: &swarm.Limit{MemoryBytes: 1 << 26}}},
			Status: swarm.TaskStatus{
				State: swarm.TaskStateFailed, Timestamp: time.Unix(int64(i), 0), Err: fmt.Sprintf("task: non-zero exit (%d)", c.code),
				ContainerStatus: &swarm.ContainerStatus{ContainerID: id},
			},
		})
		if c.said != "" {
			said[id] = c.said
		}
	}
	var questions atomic.Int32
	agent := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if questions.Add(1) == 1 {
			w.WriteHeader(http.StatusInternalServerError)
		}
		_ = json.NewEncoder(w).Encode(said)
	}))
	defer agent.Close()
	d := &Driver{agents: newAgents(), kills: kills{byContainer: map[string]killAnswer{}}}
	d.agents.list.Store(&agentList{at: time.Now().Add(time.Hour), byNode: map[string]protocol.Client{
		"n": {Transport: d.agents.transport, Addr: netip.MustParseAddrPort(agent.Listener.Addr().String())},
	}})
	read := func() orchestrators.Workload {
		d.askAboutNewExits(t.Context(), tasks)
		return d.kills.correct(workloadOf("fn-aaaaaa", swarm.Service{}, tasks, nodesByID{"n": {}}, "", time.Now()))
	}
	age := func() {
		for id, answer := range d.kills.byContainer {
			answer.askedAt = answer.askedAt.Add(-2 * killRetry)
			d.kills.byContainer[id] = answer
		}
	}

	// An agent that fails holds up one read, and only the watch asks it again.
	read()
	age()
	if w := read(); questions.Load() != 1 || !w.Exits[0].MaybeOutOfMemory {
		t.Fatalf("after %d questions: %+v", questions.Load(), w.Exits[0])
	}
	d.followExits(t.Context(), tasks)
	w := read()
	for i, c := range cases {
		if got := w.Exits[i]; got.Kind != c.kind || got.MaybeOutOfMemory != c.maybe || got.ExitCode != c.code {
			t.Errorf("%+v: got %+v", c, got.Fault)
		}
	}
	age()
	d.followExits(t.Context(), tasks[:1])
	if w.LastFailure.Kind != orchestrators.OutOfMemory || questions.Load() != 2 || len(d.kills.byContainer) != 1 {
		t.Errorf("the last failure is %+v after %d questions, and %d answers are kept", w.LastFailure, questions.Load(), len(d.kills.byContainer))
	}
}
