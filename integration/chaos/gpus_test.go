//go:build chaos

package chaos

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
)

// The node only advertises a GPU. An engine reads that setting when it starts, which makes this test slow.
func TestUpdateOnTheOnlyGPUFallsBack(t *testing.T) {
	if cluster.Orchestrator != harness.Swarm {
		t.Skip("a Nomad client gets its devices only from a plugin")
	}
	node := cluster.Second
	node.Exec(t, "sh", "-c", `mkdir -p /etc/docker && echo '{"node-generic-resources": ["NVIDIA-GPU=GPU-0", "AMD_GPU=2"]}' >/etc/docker/daemon.json`)
	defer func() {
		node.Exec(t, "rm", "/etc/docker/daemon.json")
		node.Restart(t)
	}()
	node.Restart(t)
	harness.Eventually(t, harness.Patience, "the GPU to be advertised", func() error {
		if !strings.Contains(cluster.Main.Exec(t, "docker", "node", "inspect", node.Name), "GPU-0") {
			return errors.New("it is not")
		}
		return nil
	})
	gpus := func(nvidia, amd string) harness.Option {
		return func(d *types.FunctionDeployment) { d.Limits = &types.FunctionResources{NvidiaGPU: nvidia, AmdGPU: amd} }
	}

	p := cluster.StartProvider(t, cluster.NewInstallation(t))
	fn := p.DeployReady(t, gpus("1", ""), harness.Replicas(1), harness.Abrupt)
	if replica := fn.Containers(t)[0]; replica.Node != node || !slices.Contains(replica.Config.Env, "DOCKER_RESOURCE_NVIDIA-GPU=GPU-0") {
		t.Errorf("it runs on %s with %q", replica.Node.Name, replica.Config.Env)
	}
	load := fn.StartLoad(t, harness.LoadOptions{})
	fn.Update(t, harness.Version("2"))
	if status := fn.WaitReplaced(t); status.Rollout.Strategy != "fallback" {
		t.Errorf("got %+v", status.Rollout)
	}
	fn.Update(t, gpus("2", ""))
	fn.WaitFailed(t, "no node has 2 nvidia.com/gpu free")
	load.Stop().WantNoFailure(t)

	two := p.DeployReady(t, gpus("", "1"), harness.Replicas(1), harness.Abrupt)
	two.Update(t, harness.Version("2"))
	if status := two.WaitReplaced(t); status.Rollout.Strategy != "rolling" {
		t.Errorf("with a second GPU free, got %+v", status.Rollout)
	}
}
