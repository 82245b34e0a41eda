//go:build integration

package integration

import (
	"fmt"
	"net/http"
	"slices"
	"testing"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

func TestLimitsReachTheContainer(t *testing.T) {
	t.Parallel()
	const mib = 1 << 20
	for _, c := range []struct {
		memory, cpu           string
		leastBytes, mostBytes int64
		milliCPU              int64
	}{
		{"40m", "100m", 40 * mib, 40 * mib, 100},
		{"1.5Gi", "0.5", 1536 * mib, 1536 * mib, 500},
		{"128M", "0m", 128 * mib, 128 * mib, 0},
		{"5MiB", "1", 20 * mib, 20 * mib, 1000},
	} {
		t.Run(c.memory, func(t *testing.T) {
			t.Parallel()
			fn := cluster.Gateway.Deploy(t, harness.Limits(c.memory, c.cpu), harness.Abrupt)
			host := fn.WaitContainers(t, 1)[0].HostConfig
			milliCPU := host.NanoCPUs / 1e6
			if host.CPUQuota > 0 {
				milliCPU = host.CPUQuota * 1000 / max(host.CPUPeriod, 100_000)
			}
			if host.Memory < c.leastBytes || host.Memory > c.mostBytes || milliCPU < c.milliCPU || milliCPU > c.milliCPU*101/100 {
				t.Errorf("the container has %d bytes and %dm of CPU", host.Memory, milliCPU)
			}
			if limits := fn.Status(t).Limits; limits.Memory != c.memory || limits.CPU != c.cpu {
				t.Errorf("the status has %+v", limits)
			}
		})
	}
	for want, option := range map[string]harness.Option{"128Mi": harness.Limits("128", ""), "1000m": harness.Requests("", "1000")} {
		cluster.Gateway.DoJSON(t, http.MethodPost, "/system/functions", cluster.Gateway.NewFunction(t, option).Spec).Want(t, http.StatusBadRequest, want)
	}
}

func TestFunctionMayGrowFromItsRequestToItsLimit(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Requests("16Mi", "10m"), harness.Limits("200Mi", ""), harness.Abrupt)
	fn.Call(t, "/allocate?mb=150").Want(t, http.StatusOK)
	fn.Call(t, "/allocate?mb=500").Want(t, http.StatusBadGateway)
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	values := []string{
		"{{.Node.Hostname}} {{", "${node.unique.name} ${HOME} $${x} $$${y} ${", "%{ if x }", `"quoted" 'and' \n`, "two\nlines\r\n", " é 世界 ", "",
	}
	fn := cluster.Gateway.NewFunction(t, harness.Abrupt, harness.Label("com.openfaas.caravan.installation", "another"),
		func(d *types.FunctionDeployment) { d.EnvProcess, d.ReadOnlyRootFilesystem = values[0]+values[1], true })
	for i, value := range values {
		key := fmt.Sprint("text", i)
		harness.All(harness.Env(key, value), harness.Label(key, value), harness.Annotation(key, value))(&fn.Spec)
	}
	fn.Create(t)
	status := fn.WaitSettled(t)
	entry, _ := fn.Listed(t)
	env, labels := harness.Decode[map[string]string](t, fn.Call(t, "/env")), fn.Containers(t)[0].Config.Labels

	for i, value := range values {
		key := fmt.Sprint("text", i)
		got := []string{
			env[key], labels[key], labels["com.openfaas.annotations."+key],
			status.EnvVars[key], (*status.Labels)[key], (*status.Annotations)[key], (*entry.Annotations)[key],
		}
		if slices.ContainsFunc(got, func(text string) bool { return text != value }) {
			t.Errorf("%q came back as %q", value, got)
		}
	}
	if env["fprocess"] != fn.Spec.EnvProcess || labels["com.openfaas.caravan.installation"] != harness.Shipped {
		t.Errorf("fprocess is %q and the labels are %q", env["fprocess"], labels)
	}
	if mounts := fn.Containers(t)[0].HostConfig.Mounts; mounts[0].TmpfsOptions == nil || mounts[0].TmpfsOptions.Mode != 0o1777 {
		t.Errorf("/tmp is mounted as %+v, so whether a user can write there depends on the image", mounts)
	}
	fn.Client.Do(t, http.MethodPost, fn.Path("/file?path=/tmp/scratch"), "x").Want(t, http.StatusOK)
	fn.Client.Do(t, http.MethodPost, fn.Path("/file?path=/scratch"), "x").Want(t, http.StatusInternalServerError, "read-only")
}

func TestConstraintsInEverySpelling(t *testing.T) {
	t.Parallel()
	accepted := [][]string{{"node.labels.zone != a", "kubernetes.io/os=linux"}, {"${meta.zone} = b"}}
	nomadOnly, swarmOnly := []string{"datacenter == dc2", "node.pool == default"}, []string{"node.role == worker"}
	if cluster.Standalone {
		swarmOnly = []string{"node.role == manager", "node.labels.zone == b"}
	}
	refused := nomadOnly
	if cluster.Orchestrator == harness.Nomad {
		accepted, refused = append(accepted, nomadOnly), swarmOnly
	} else {
		accepted = append(accepted, swarmOnly)
	}
	for _, constraints := range accepted {
		fn := cluster.Gateway.Deploy(t, harness.Constraints(constraints...), harness.Replicas(2), harness.Abrupt)
		for _, container := range fn.WaitContainers(t, 2) {
			if container.Node != cluster.Second {
				t.Errorf("with %q a replica runs on %s", constraints, container.Node.Name)
			}
		}
	}
	spec := cluster.Gateway.NewFunction(t, harness.Constraints(refused...)).Spec
	cluster.Gateway.DoJSON(t, http.MethodPost, "/system/functions", spec).Want(t, http.StatusBadRequest, refused[0])
}

func TestNoFieldGivesAFunctionTheHost(t *testing.T) {
	t.Parallel()
	for field, value := range map[string]string{"network": `"host"`, "privileged": "true", "volumes": `["/:/host"]`, "mounts": "[]"} {
		body := fmt.Sprintf(`{"service":%q,"image":%q,%q:%s}`, harness.UniqueName(t), cluster.Images.Plain, field, value)
		cluster.Gateway.Do(t, http.MethodPost, "/system/functions", body).Want(t, http.StatusBadRequest, field)
	}
}
