package nomad

import (
	"slices"
	"strconv"
	"testing"

	"github.com/hashicorp/nomad/api"
	"pgregory.net/rapid"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func placed(state string, restarts uint64, events ...*api.TaskEvent) allocation {
	return allocation{AllocationListStub: api.AllocationListStub{
		Name:          "job.group[2]",
		DesiredStatus: api.AllocDesiredStatusRun,
		ClientStatus:  api.AllocClientStatusRunning,
		TaskStates:    map[string]*api.TaskState{taskName: {State: state, Restarts: restarts, Events: events}},
		AllocatedResources: &api.AllocatedResources{Shared: api.AllocatedSharedResources{
			Ports: []api.PortMapping{{Label: callPort, HostIP: "127.0.0.1", Value: 20000}},
		}},
	}}
}

func TestStateAndFailuresFollowEvents(t *testing.T) {
	var (
		download   = &api.TaskEvent{Type: api.TaskDriverMessage, DisplayMessage: "Downloading image"}
		noImage    = &api.TaskEvent{Type: api.TaskDriverFailure, DriverError: "Failed to pull `r/a:1`: manifest unknown"}
		started    = &api.TaskEvent{Type: api.TaskStarted}
		exited     = &api.TaskEvent{Type: api.TaskTerminated, ExitCode: 3}
		oom        = &api.TaskEvent{Type: api.TaskTerminated, ExitCode: 137, Details: map[string]string{"oom_killed": "true"}}
		restarting = &api.TaskEvent{Type: api.TaskRestarting}
		unhealthy  = &api.TaskEvent{Type: api.TaskRestartSignal, RestartReason: `healthcheck: check "health" unhealthy`}
		byHand     = &api.TaskEvent{Type: api.TaskRestartSignal, RestartReason: "User requested task to restart"}
		delay      = &api.TaskEvent{Type: taskAwaitingShutdown}
		killing    = &api.TaskEvent{Type: api.TaskKilling}
	)
	registered := placed("pending", 0, download)
	registered.registered = true
	migrating := placed("running", 0, started)
	migrating.DesiredTransition.Migrate = new(true)
	for name, c := range map[string]struct {
		allocation allocation
		state      orchestrators.ReplicaState
		fault      orchestrators.FaultKind
		failures   int
	}{
		"new":               {placed("", 0), orchestrators.Starting, "", 0},
		"pulling":           {placed("pending", 0, download), orchestrators.Pulling, "", 0},
		"registered":        {registered, orchestrators.Running, "", 0},
		"pulled":            {placed("running", 0, download, started), orchestrators.Running, "", 0},
		"no image":          {placed("pending", 1, download, noImage, restarting), orchestrators.Starting, orchestrators.ImageMissing, 1},
		"just exited":       {placed("running", 0, started, exited), orchestrators.Starting, orchestrators.Exited, 1},
		"events forgotten":  {placed("running", 40, oom, restarting, started), orchestrators.Running, orchestrators.OutOfMemory, 40},
		"unhealthy":         {placed("pending", 0, started, unhealthy, delay, exited), orchestrators.Starting, orchestrators.Unhealthy, 1},
		"restarted by hand": {placed("running", 1, started, byHand, delay, exited, restarting, started), orchestrators.Running, "", 0},
		"about to stop":     {placed("pending", 0, started, delay), orchestrators.Stopping, "", 0},
		"stopped":           {placed("running", 0, started, killing, exited), orchestrators.Stopping, "", 0},
		"migrating":         {migrating, orchestrators.Stopping, "", 0},
	} {
		var w orchestrators.Workload
		describeReplicas(&w, []allocation{c.allocation})
		var fault orchestrators.FaultKind
		if w.LastFailure != nil {
			fault = w.LastFailure.Kind
		}
		if r := w.Replicas[0]; r.State != c.state || r.Slot != 2 || fault != c.fault || w.Failures != c.failures {
			t.Errorf("%s: got %+v after %d failures, the last %q", name, r, w.Failures, fault)
		}
	}
}

func TestFailuresOfASlotAddUpOverReschedules(t *testing.T) {
	failed := placed("dead", 0, &api.TaskEvent{Type: api.TaskSetupFailure})
	failed.ClientStatus = api.AllocClientStatusFailed
	var w orchestrators.Workload
	describeReplicas(&w, []allocation{failed, failed, placed("", 0)})
	if len(w.Replicas) != 1 || w.Failures != 2 {
		t.Fatalf("got %+v", w)
	}
}

func TestPullErrors(t *testing.T) {
	for text, want := range map[string]orchestrators.FaultKind{
		"Failed to pull `r/a:1`: manifest for r/a:1 not found: manifest unknown":      orchestrators.ImageMissing,
		"Failed to pull `r/a:1`: Head \"http://r/v2/a\": no basic auth credentials":   orchestrators.ImageDenied,
		"Failed to pull `r/unauthorized:1`: Get \"http://r/v2/\": connection refused": orchestrators.PullFailed,

		// Docker with containerd's image store, the default from 29 on.
		"Failed to pull `r/a:1`: failed to resolve reference \"r/a:1\": r/a:1: not found":                                                         orchestrators.ImageMissing,
		"Failed to pull `r/a:1`: pull access denied for r/a, repository does not exist or may require 'docker login'":                             orchestrators.ImageDenied,
		"Failed to pull `r/a:1`: error from registry: unauthorized\nunauthorized":                                                                 orchestrators.ImageDenied,
		"Failed to pull `r/a:1`: error from registry: denied":                                                                                     orchestrators.ImageDenied,
		"Failed to pull `r/a:1`: error from registry: access forbidden":                                                                           orchestrators.ImageDenied,
		"Failed to pull `r/a:1`: error from registry: requested access to the resource is denied":                                                 orchestrators.ImageDenied,
		"Failed to pull `r/a:1`: error from registry: Your authorization token has expired.":                                                      orchestrators.ImageDenied,
		"Failed to pull `r/a:1`: error from registry: repository name not known to registry":                                                      orchestrators.ImageMissing,
		"Failed to pull `r/a:1`: error from registry: You have reached your unauthenticated pull rate limit":                                      orchestrators.PullFailed,
		"Failed to pull `r/denied:1`: failed to resolve reference \"r/denied:1\": r/denied:1: not found":                                          orchestrators.ImageMissing,
		"Failed to pull `r/denied:1`: failed to do request: Head \"https://r/v2/denied/manifests/1\": EOF":                                        orchestrators.PullFailed,
		"Failed to pull `r/a:1`: no matching manifest for linux/arm64 in the manifest list entries: no match for platform in manifest: not found": orchestrators.PullFailed,
		"Failed to pull `r/a:1`: failed to register layer: open /var/lib/docker/tmp: permission denied":                                           orchestrators.PullFailed,

		"Failed to find docker auth for repo \"r/a\": exec: \"docker-credential-x\": executable file not found in $PATH": orchestrators.PullFailed,
		"failed to create container: exec: \"handler\": executable file not found in $PATH":                              orchestrators.OtherFault,
	} {
		if got := driverFaultKind(text); got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
	}
}

func TestFailureHidesASignedLink(t *testing.T) {
	const text = "Failed to pull `r/a:1`: error pulling image configuration: Get \"https://blobs.test/x?Signature=secret&a=b\": EOF"
	got := eventFault(&api.TaskEvent{Type: api.TaskDriverFailure, DriverError: text, DisplayMessage: text})
	if want := "Failed to pull `r/a:1`: error pulling image configuration: Get \"https://blobs.test/x\": EOF"; got.Detail != want {
		t.Errorf("got %s", got.Detail)
	}
}

func TestPlacementFaults(t *testing.T) {
	filtered := map[string]int{"${meta.zone} = c": 1}
	for want, metric := range map[orchestrators.FaultKind]*api.AllocationMetric{
		orchestrators.NoRoom:    {DimensionExhausted: map[string]int{"memory": 1}, ConstraintFiltered: filtered},
		orchestrators.NoAddress: {DimensionExhausted: map[string]int{"network: dynamic port selection failed": 1}},
		orchestrators.NoNode:    {ConstraintFiltered: filtered},
	} {
		if got := placementFault(metric); got.Kind != want {
			t.Errorf("got %+v, want %s", got, want)
		}
	}
}

func TestMayStopCoversWhatNomadStops(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		slots := rapid.SliceOfNDistinct(rapid.IntRange(0, 9), 0, 8, rapid.ID).Draw(t, "slots")
		unplaced := rapid.IntRange(0, 3).Draw(t, "unplaced")
		w := orchestrators.Workload{Count: len(slots) + unplaced}
		for _, slot := range slots {
			w.Replicas = append(w.Replicas, orchestrators.Replica{ID: orchestrators.ReplicaID(strconv.Itoa(slot)), Slot: slot})
		}
		count := rapid.IntRange(0, w.Count).Draw(t, "count")
		got := new(Driver).MayStop(w, count)

		taken := slices.Clone(slots)
		for slot, late := 0, rapid.IntRange(0, unplaced).Draw(t, "placed meanwhile"); late > 0; slot++ {
			if !slices.Contains(taken, slot) {
				taken = append(taken, slot)
				late--
			}
		}
		slices.Sort(taken)
		stopped := taken[min(count, len(taken)):]
		for _, slot := range stopped {
			if slices.Contains(slots, slot) && !slices.Contains(got, orchestrators.ReplicaID(strconv.Itoa(slot))) {
				t.Fatalf("slot %d stops, but got %v", slot, got)
			}
		}
		if unplaced == 0 && len(got) != len(stopped) {
			t.Fatalf("got %v, want exactly %v", got, stopped)
		}
	})
}
