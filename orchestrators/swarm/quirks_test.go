//go:build integration

package swarm

import (
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
)

func uniqueName() string { return "sq-" + strings.ToLower(rand.Text()[:6]) }

// connect returns a driver whose workloads are removed when the test ends.
func connect(t *testing.T, config Config) (*Driver, orchestrators.Cluster) {
	d := must.Value(New(config))
	cluster := must.Value(d.Connect(t.Context()))
	t.Cleanup(func() {
		ctx := context.WithoutCancel(t.Context())
		for _, w := range must.Value(d.ListWorkloads(ctx)) {
			must.OK(t, d.RemoveWorkload(ctx, w.ID))
		}
	})
	return d, cluster
}

// newSpec runs an image that no node has yet.
func newSpec(t *testing.T, id orchestrators.WorkloadID, registry testimage.Registry) orchestrators.WorkloadSpec {
	variant := testimage.Variant{Env: []string{"exit_on_sigterm=true", "version=" + rand.Text()}}
	image := must.Value(registry.Push(t.Context(), "quirks:"+uniqueName(), variant))
	return orchestrators.WorkloadSpec{ID: id, Image: image.Digest, Port: 8080, StopGrace: time.Second}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(100 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

func await(t *testing.T, d *Driver, id orchestrators.WorkloadID, what string, done func(orchestrators.Workload) bool) (w orchestrators.Workload) {
	t.Helper()
	eventually(t, what, func() bool {
		w = must.Value(d.ListWorkloads(t.Context(), id.Owner()))[0]
		return done(w)
	})
	return w
}

func awaitRunning(t *testing.T, d *Driver, id orchestrators.WorkloadID, count int) orchestrators.Workload {
	t.Helper()
	return await(t, d, id, "every replica to run", func(w orchestrators.Workload) bool {
		return len(w.Replicas) == count && !slices.ContainsFunc(w.Replicas, func(r orchestrators.Replica) bool { return r.State != orchestrators.Running })
	})
}

func scale(t *testing.T, d *Driver, id orchestrators.WorkloadID, count int) {
	t.Helper()
	await(t, d, id, "the scale to be taken", func(w orchestrators.Workload) bool { return d.ScaleWorkload(t.Context(), id, w.Version, count) == nil })
}

func setLogin(t *testing.T, d *Driver, id orchestrators.WorkloadID, login orchestrators.RegistryLogin) {
	t.Helper()
	eventually(t, "the login to be taken", func() bool { return d.SetLogin(t.Context(), id, login) == nil })
}

func privateLogins() (good, expired orchestrators.RegistryLogin) {
	private := testimage.Private()
	return orchestrators.RegistryLogin{Server: private.Address, Username: private.User, Password: private.Password},
		orchestrators.RegistryLogin{Server: private.Address, Username: private.User, Password: "expired"}
}

func TestScaleKeepsTheLogin(t *testing.T) {
	t.Parallel()
	d, _ := connect(t, Config{Installation: uniqueName()})
	good, expired := privateLogins()
	created, renewed := newSpec(t, "created-aaaaaa", testimage.Private()), newSpec(t, "renewed-aaaaaa", testimage.Private())
	created.Login, renewed.Login = &good, &expired
	must.OK(t, d.CreateWorkload(t.Context(), created, 0))
	must.OK(t, d.CreateWorkload(t.Context(), renewed, 0))
	setLogin(t, d, renewed.ID, good)
	for _, id := range []orchestrators.WorkloadID{created.ID, renewed.ID} {
		scale(t, d, id, 0)
		scale(t, d, id, 1)
		if w := awaitRunning(t, d, id, 1); w.LastFailure != nil {
			t.Errorf("%s failed first: %+v", id, w.LastFailure)
		}
	}
}

func TestSetLoginReachesOnlyLaterReplicas(t *testing.T) {
	t.Parallel()
	d, _ := connect(t, Config{Installation: uniqueName()})
	good, expired := privateLogins()
	spec := newSpec(t, "login-aaaaaa", testimage.Private())
	spec.Login, spec.Limits.MemoryBytes = &good, 64<<20
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	first := awaitRunning(t, d, spec.ID, 1).Replicas[0]

	// The second replica goes to the other node, which has to pull.
	setLogin(t, d, spec.ID, expired)
	scale(t, d, spec.ID, 2)
	refused := await(t, d, spec.ID, "a refused pull", func(w orchestrators.Workload) bool { return w.LastFailure != nil })
	if kind := refused.LastFailure.Kind; kind != orchestrators.ImageDenied && kind != orchestrators.PullFailed {
		t.Errorf("an expired login reads %+v", refused.LastFailure)
	}

	setLogin(t, d, spec.ID, good)
	await(t, d, spec.ID, "the other node to pull", func(w orchestrators.Workload) bool {
		return slices.ContainsFunc(w.Replicas, func(r orchestrators.Replica) bool {
			return r.State == orchestrators.Running && r.NodeID != first.NodeID
		})
	})
	if after := awaitRunning(t, d, spec.ID, 2); after.Replicas[0] != first {
		t.Errorf("the running replica was %+v, and is %+v", first, after.Replicas[0])
	}
}

// A replica that Swarm has chosen to replace must not be left to start, and take calls, first.
func TestSetLoginReplacesWaitingReplicasAtOnce(t *testing.T) {
	t.Parallel()
	d, _ := connect(t, Config{Installation: uniqueName()})
	good, expired := privateLogins()
	spec := orchestrators.WorkloadSpec{ID: "waiting-aaaaaa", Image: good.Server + "/unused:1", Login: &expired, Requests: orchestrators.Resources{MemoryBytes: 8 << 40}}
	must.OK(t, d.CreateWorkload(t.Context(), spec, 3))
	before := await(t, d, spec.ID, "three replicas", func(w orchestrators.Workload) bool { return len(w.Replicas) == 3 })
	setLogin(t, d, spec.ID, good)
	await(t, d, spec.ID, "all three to be replaced", func(w orchestrators.Workload) bool {
		return len(w.Replicas) == 3 && w.LastFailure == nil && !slices.ContainsFunc(w.Replicas, func(r orchestrators.Replica) bool { return slices.Contains(before.Replicas, r) })
	})
}

func TestPlatformsLimitPlacementAndRoom(t *testing.T) {
	t.Parallel()
	d, _ := connect(t, Config{Installation: uniqueName()})
	own, other := orchestrators.Platform{OS: "linux", Arch: "amd64"}, orchestrators.Platform{OS: "linux", Arch: "arm64"}
	if must.Value(d.engine.Info(t.Context())).Architecture == "aarch64" {
		own, other = other, own
	}
	spec := newSpec(t, "foreign-aaaaaa", testimage.Open())
	spec.Platforms = []orchestrators.Platform{other, {OS: "windows", Arch: own.Arch}}
	if room := must.Value(d.Room(t.Context(), spec)); len(room) != 0 {
		t.Errorf("%v has the room %+v", spec.Platforms, room)
	}
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	w := await(t, d, spec.ID, "a reason", func(w orchestrators.Workload) bool { return w.Unplaced != nil })
	if w.Unplaced.Kind != orchestrators.NoNode || !strings.Contains(w.Unplaced.Detail, "unsupported platform") || w.Replicas[0].NodeID != "" {
		t.Errorf("%v reads %+v, with the replicas %+v", spec.Platforms, w.Unplaced, w.Replicas)
	}

	spec.ID, spec.Platforms = "both-aaaaaa", []orchestrators.Platform{other, own}
	if room := must.Value(d.Room(t.Context(), spec)); len(room) != 2 {
		t.Errorf("%v has the room %+v, want two nodes", spec.Platforms, room)
	}
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	awaitRunning(t, d, spec.ID, 1)
}

func createOverlayNetwork(t *testing.T) string {
	engine, name := must.Value(New(Config{})).engine, uniqueName()
	must.Value(engine.NetworkCreate(t.Context(), name, network.CreateOptions{Driver: "overlay"}))
	t.Cleanup(func() {
		eventually(t, "the network to go", func() bool { return engine.NetworkRemove(context.WithoutCancel(t.Context()), name) == nil })
	})
	eventually(t, "a subnet", func() bool {
		_, err := must.Value(New(Config{Network: name})).Connect(t.Context())
		return err == nil
	})
	return name
}

func TestWorkloadOnAnotherNetworkIsListedAndCanBeStopped(t *testing.T) {
	t.Parallel()
	installation, name := uniqueName(), createOverlayNetwork(t)
	before, old := connect(t, Config{Installation: installation})
	after, present := connect(t, Config{Installation: installation, Network: name})
	if old.Network.Name != "openfaas" || present.Network.Name != name || !present.Network.Subnets[0].Contains(present.Neighbour) {
		t.Errorf("the networks read %+v and %+v", old.Network, present.Network)
	}
	spec := newSpec(t, "left-aaaaaa", testimage.Open())
	must.OK(t, before.CreateWorkload(t.Context(), spec, 1))
	if w := awaitRunning(t, before, spec.ID, 1); w.OffNetwork {
		t.Errorf("on its own network it reads %+v", w)
	}
	if w := awaitRunning(t, after, spec.ID, 1); !w.OffNetwork || !old.Network.Subnets[0].Contains(w.Replicas[0].Addr.Addr()) {
		t.Errorf("after the change it reads %+v", w)
	}
	if got := findingOf(t, after, "function network"); got.Severity != orchestrators.SeverityError || !strings.Contains(got.Detail, string(spec.ID)) {
		t.Errorf("after the change Examine says %+v", got)
	}
	if got := findingOf(t, before, "function network"); got.Severity != orchestrators.SeverityOK {
		t.Errorf("before the change Examine says %+v", got)
	}
	scale(t, after, spec.ID, 0)
	if w := awaitRunning(t, after, spec.ID, 0); !w.OffNetwork {
		t.Errorf("with no replica it reads %+v", w)
	}

	spec.ID = "moved-aaaaaa"
	must.OK(t, after.CreateWorkload(t.Context(), spec, 1))
	if w := awaitRunning(t, after, spec.ID, 1); w.OffNetwork || !present.Network.Subnets[0].Contains(w.Replicas[0].Addr.Addr()) {
		t.Errorf("a new workload reads %+v", w)
	}
}

func findingOf(t *testing.T, d *Driver, check string) orchestrators.Finding {
	t.Helper()
	findings := d.Examine(t.Context())
	i := slices.IndexFunc(findings, func(f orchestrators.Finding) bool { return f.Check == check })
	if i < 0 {
		t.Fatalf("no %q among %+v", check, findings)
	}
	return findings[i]
}

func TestExamineFindsAProviderOffItsNetwork(t *testing.T) {
	t.Parallel()
	other := createOverlayNetwork(t)
	for _, c := range []struct {
		attached  string
		env, args []string
		want      orchestrators.Severity
	}{
		{"openfaas", nil, nil, orchestrators.SeverityOK},
		{other, nil, nil, orchestrators.SeverityError},
		{"openfaas", []string{"network=" + other}, nil, orchestrators.SeverityError},
		{"openfaas", []string{"network=openfaas"}, []string{"--network", other}, orchestrators.SeverityError},
		{"openfaas", nil, []string{"--network=absent"}, orchestrators.SeverityError},
		{other, []string{"network=" + other}, nil, orchestrators.SeverityWarning},
	} {
		name := uniqueName()
		d, _ := connect(t, Config{Installation: name})
		must.Value(d.engine.ServiceCreate(t.Context(), swarm.ServiceSpec{
			Annotations: swarm.Annotations{Name: name},
			Mode:        must.Value(replicated(0)),
			TaskTemplate: swarm.TaskSpec{
				ContainerSpec: &swarm.ContainerSpec{Image: "localhost/unused", Args: c.args, Env: append(c.env, "orchestrator=swarm", "installation="+name)},
				Networks:      []swarm.NetworkAttachmentConfig{{Target: c.attached}},
			},
		}, swarm.ServiceCreateOptions{}))
		t.Cleanup(func() { must.OK(t, d.engine.ServiceRemove(context.WithoutCancel(t.Context()), name)) })
		if got := findingOf(t, d, "provider network"); got.Severity != c.want || !strings.Contains(got.Detail, name) {
			t.Errorf("%+v: got %+v", c, got)
		}
	}
}

func TestMemoryLimitLeavesNoSwapOrExamineSaysSo(t *testing.T) {
	t.Parallel()
	d, _ := connect(t, Config{Installation: uniqueName()})
	spec := newSpec(t, "swap-aaaaaa", testimage.Open())
	spec.Limits.MemoryBytes = 64 << 20
	spec.Constraints = []orchestrators.Constraint{{Field: orchestrators.NodeID, Operator: orchestrators.Equal, Value: must.Value(d.engine.Info(t.Context())).Swarm.NodeID}}
	must.OK(t, d.CreateWorkload(t.Context(), spec, 1))
	first := awaitRunning(t, d, spec.ID, 1).Replicas[0]
	setLogin(t, d, spec.ID, orchestrators.RegistryLogin{Server: testimage.Open().Address})
	scale(t, d, spec.ID, 2)
	replicas := awaitRunning(t, d, spec.ID, 2).Replicas
	if replicas[0] != first {
		t.Errorf("the running replica was %+v, and is %+v", first, replicas[0])
	}
	finding := findingOf(t, d, "swap")
	for _, replica := range replicas {
		task, _, err := d.engine.TaskInspectWithRaw(t.Context(), string(replica.ID))
		must.OK(t, err)
		host := must.Value(d.engine.ContainerInspect(t.Context(), task.Status.ContainerStatus.ContainerID)).HostConfig
		t.Logf("memory %d, with swap %d: %s", host.Memory, host.MemorySwap, finding.Detail)
		if host.MemorySwap != host.Memory && finding.Severity != orchestrators.SeverityWarning {
			t.Errorf("the container can swap, and Examine says %+v", finding)
		}
	}
}

func TestFailedPullsAreExplained(t *testing.T) {
	t.Parallel()
	d, _ := connect(t, Config{Installation: uniqueName()})
	_, expired := privateLogins()
	open := testimage.Open().Address
	for id, c := range map[orchestrators.WorkloadID]struct {
		image string
		login *orchestrators.RegistryLogin
		want  orchestrators.FaultKind
	}{
		"tag-aaaaaa":       {open + "/quirks:missing", nil, orchestrators.ImageMissing},
		"digest-aaaaaa":    {open + "/unauthorized@sha256:" + strings.Repeat("0", 64), nil, orchestrators.ImageMissing},
		"anonymous-aaaaaa": {expired.Server + "/quirks:missing", nil, orchestrators.ImageDenied},
		"expired-aaaaaa":   {expired.Server + "/quirks:missing", &expired, orchestrators.ImageDenied},
		"down-aaaaaa":      {"127.0.0.1:5001/quirks:missing", nil, orchestrators.PullFailed},
	} {
		must.OK(t, d.CreateWorkload(t.Context(), orchestrators.WorkloadSpec{ID: id, Image: c.image, Login: c.login}, 1))
		fault := await(t, d, id, "a failed pull", func(w orchestrators.Workload) bool { return w.LastFailure != nil }).LastFailure
		t.Logf("%s: %+v", id, fault)
		if strings.HasPrefix(fault.Detail, "No such image") { // Before Docker 29.7.
			c.want = orchestrators.PullFailed
		}
		if fault.Kind != c.want {
			t.Errorf("%s reads %+v, want %s", id, fault, c.want)
		}
	}
}
