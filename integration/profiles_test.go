//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/storeimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func withProfile(names string) harness.Option {
	return harness.Annotation("com.openfaas.profile", names)
}

func startWithProfiles(t *testing.T, installation, file string, settings ...string) *harness.Provider {
	p := cluster.NewProvider(t, installation, append(settings, "profiles_file=/profiles.yml")...)
	p.WriteFile(t, "/profiles.yml", file)
	p.Start(t)
	return p
}

func wantDeployRefused(t *testing.T, p *harness.Provider, text string, options ...harness.Option) {
	t.Helper()
	p.DoJSON(t, http.MethodPost, "/system/functions", p.NewFunction(t, options...).Spec).Want(t, http.StatusBadRequest, text)
}

// counts is a reply of integration/storefunction.
type counts struct {
	InRedis, InFile int
	Redis           string
	SecondWriter    bool
}

func TestFunctionKeepsItsRedisAndItsFiles(t *testing.T) {
	t.Parallel()
	db, volume, image := startRedis(t), newVolume(t, "test-1"), must.Value(storeimage.PushFunction(t.Context(), cluster.Root))
	file := fmt.Sprintf("profiles:\n  orders:\n    namespaces: [openfaas-fn]\n    %s\n    volumes: [{source: %s, target: /data, node: %s}]\n", db.key, volume, cluster.Second.Name)
	installation := cluster.NewInstallation(t)
	p := startWithProfiles(t, installation, file, db.shippedRights(t, installation, "policy.hcl", "volumes-policy.hcl")...)
	secret := p.NewSecret(t, "first")
	orders := harness.All(harness.Image(image), withProfile("orders"), db.option, harness.Secrets(secret))
	fn := p.DeployReady(t, orders)

	calls := 0
	check := func(after string) counts {
		t.Helper()
		got := harness.Decode[counts](t, fn.Call(t, "/"))
		if calls++; got.InFile != calls || got.SecondWriter {
			t.Errorf("after %s and %d calls: %+v", after, calls, got)
		}
		return got
	}
	underLoad := func(what string, change func()) counts {
		t.Helper()
		load := fn.StartLoad(t, harness.LoadOptions{Callers: 2})
		change()
		calls += load.Stop().WantNoFailure(t).Calls
		return check(what)
	}
	first := check("the deploy")
	wantDeployRefused(t, p, "takes one writer, and the function "+fn.Name, orders)

	underLoad("an update and a new secret", func() {
		fn.Update(t, harness.Version("2"))
		fn.WaitSettled(t)
		p.Secret(t, http.MethodPut, secret, "second").Want(t, http.StatusAccepted)
		fn.WaitSettled(t)
	})
	// The next call comes while the replica is still stopping.
	fn.Scale(t, 0)
	fn.WaitAvailable(t, 0)
	if got := check("a sleep"); got.InRedis != calls {
		t.Errorf("Redis has counted %d of %d calls", got.InRedis, calls)
	}

	moved := underLoad("a move of Redis", func() {
		before := fn.ContainerIDs(t)
		db.startOn(t, cluster.Second)
		if cluster.Orchestrator == harness.Nomad {
			fn.WaitFor(t, "to be replaced", func(s harness.Status) bool {
				return s.AvailableReplicas == 1 && !slices.Equal(fn.ContainerIDs(t), before)
			})
		}
		db.stopOn(t, cluster.Main)
		harness.Eventually(t, harness.Patience, "the new Redis to count", func() error {
			got := harness.Decode[counts](t, fn.Call(t, "/"))
			if calls++; got.InRedis >= got.InFile-2 {
				return fmt.Errorf("got %+v", got)
			}
			return nil
		})
	})
	if cluster.Orchestrator == harness.Nomad && !strings.HasPrefix(moved.Redis, cluster.Second.Address+":") {
		t.Errorf("Redis was at %s, and is now at %s", first.Redis, moved.Redis)
	}

	fn.Delete(t)
	fn.Create(t)
	check("a delete and a deploy")
}

func TestProfileReachesTheContainer(t *testing.T) {
	t.Parallel()
	const target = "/{{.Task.ID}} ${node.unique.name} $${x}"
	volume, driver, mounted := newVolume(t, "test-2"), "", strings.ReplaceAll(target, " ", `\040`)+" "
	if cluster.Orchestrator == harness.Swarm {
		driver, mounted = `driver: local, options: {type: tmpfs, device: "{{.Node.ID}}"}`, "{{.Node.ID}} "+mounted+"tmpfs"
	}
	profile := fmt.Sprintf(`
profiles:
  odd:
    namespaces: ["*"]
    user: 1234:5678
    dns: {servers: [127.0.0.53], search: [corp.test], options: ["ndots:3"]}
    hosts: {db.internal: 127.0.0.5}
    shmSize: 7Mi
    volumes: [{source: %s, target: '%s', node: %s, shared: true, readOnly: true, %s}]
  spread: {namespaces: ["*"], spread: zone, constraints: [node.platform.os == linux]}
`, volume, target, cluster.Second.Name, driver)
	p := startWithProfiles(t, cluster.NewInstallation(t), profile)
	fn := p.Deploy(t, withProfile("odd, spread"), harness.Abrupt, func(d *types.FunctionDeployment) { d.ReadOnlyRootFilesystem = true })
	spread := p.Deploy(t, withProfile("spread"), harness.Abrupt, harness.Replicas(2))
	fn.WaitSettled(t)

	for path, texts := range map[string][]string{
		"/proc/self/status": {"Uid:\t1234", "Gid:\t5678"},
		"/etc/hosts":        {"127.0.0.5\tdb.internal"},
		"/etc/resolv.conf":  {"search corp.test", "ndots:3"},
		"/proc/self/mounts": {"size=7168k", mounted},
	} {
		fn.Call(t, "/file?path="+path).Want(t, http.StatusOK, texts...)
	}
	replica := fn.Containers(t)[0]
	for _, mount := range replica.Mounts {
		if mount.Destination == target && mount.RW {
			t.Errorf("%+v is writable", mount)
		}
	}
	if replica.Node != cluster.Second || !slices.Equal(replica.HostConfig.DNS, []string{"127.0.0.53"}) {
		t.Errorf("it runs on %s with the servers %v", replica.Node.Name, replica.HostConfig.DNS)
	}
	if both := spread.WaitContainers(t, 2); both[0].Node == both[1].Node {
		t.Errorf("both replicas are on %s", both[0].Node.Name)
	}

	p.WriteFile(t, "/profiles.yml", strings.Replace(profile, "1234", "4321", 1))
	fn.WaitFor(t, "to note the change", func(s harness.Status) bool { return s.ProfileNote != "" })
	if exit := harness.Run(t, p.Command(t, "status", fn.Name)); !strings.Contains(exit.Stdout, "the file has changed") {
		t.Errorf("status printed %+v", exit)
	}
	fn.Update(t)
	if status := fn.WaitReplaced(t); status.ProfileNote != "" {
		t.Errorf("after a deploy: %s", status.ProfileNote)
	}
	fn.Call(t, "/file?path=/proc/self/status").Want(t, http.StatusOK, "Uid:\t4321")
}

func TestProfilesThatCannotBeHonouredAreRefused(t *testing.T) {
	t.Parallel()
	// Each key, with what Swarm and Nomad say of it.
	refusals := [][3]string{
		{"networks: [absent]", "the network absent does not exist", "only Swarm has overlays"},
		{"services: [absent]", "only Nomad has a registry", `no service absent is registered in the Nomad namespace "default"`},
		{"volumes: [{source: a, target: /a}]", "Swarm would make a new, empty one", "there is no host volume a on any client"},
		{"volumes: [{source: b, target: /b, node: absent}]", "no node is called absent", "there is no host volume b on absent"},
		{"volumes: [{source: c, target: /c, type: csi}]", "only Nomad has the type csi", "there is no CSI volume c"},
		{"runtime: runsc, volumes: [{source: d, target: /d, driver: local}]", "a Swarm service cannot choose one", "only Swarm takes a driver"},
	}
	file, column := "profiles:\n", map[string]int{harness.Swarm: 1, harness.Nomad: 2}[cluster.Orchestrator]
	for i, refusal := range refusals {
		file += fmt.Sprintf("  p%d: {namespaces: [openfaas-fn], %s}\n", i, refusal[0])
	}
	p := startWithProfiles(t, cluster.NewInstallation(t), file)
	path := filepath.Join(t.TempDir(), "profiles.yml")
	must.OK(t, os.WriteFile(path, []byte(file), 0o600))
	doctor := harness.Run(t, p.Command(t, "doctor", "--orchestrator", cluster.Orchestrator, "--profiles-file", path))
	for i, refusal := range refusals {
		wantDeployRefused(t, p, refusal[column], withProfile(fmt.Sprint("p", i)))
		if doctor.Code != 1 || !strings.Contains(strings.Join(strings.Fields(doctor.Stdout), " "), refusal[column]) {
			t.Errorf("doctor does not say %q: %+v", refusal[column], doctor)
		}
	}
	wantDeployRefused(t, p, `there is no profile "other"`, withProfile("other"))

	// The platform takes the request for a GPU, and no node has one.
	p.Deploy(t, func(d *types.FunctionDeployment) { d.Limits = &types.FunctionResources{NvidiaGPU: "1", AmdGPU: "2"} }).
		WaitFailed(t, "no node has 1 nvidia.com/gpu and 2 amd.com/gpu free")

	p.Stop(t)
	p.WriteFile(t, "/profiles.yml", "profiles:\n  a:\n    namespace: [shop]\n")
	p.Launch(t)
	if code := p.Wait(t); code == 0 || !strings.Contains(p.Logs(), "/profiles.yml: line 3: ") {
		t.Errorf("with a mistake in the file, it exited with %d", code)
	}
}
