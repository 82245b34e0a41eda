//go:build integration

package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/network"
	"github.com/docker/docker/api/types/swarm"
	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/storeimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// redis is a real one, run as an operator would: as a service on a network of its own, or as a job that registers itself.
type redis struct {
	name, image string
	// key is the line of a profile that leads to it, and option what its function needs besides.
	key    string
	option harness.Option
}

func startRedis(t *testing.T) *redis {
	r := &redis{name: harness.UniqueName(t), option: harness.All()}
	var err error
	r.image, err = storeimage.PushRedis(t.Context(), cluster.Root)
	must.OK(t, err)
	if cluster.Orchestrator == harness.Nomad {
		namespaces := cluster.NomadClient().Namespaces()
		must.Value(namespaces.Register(&api.Namespace{Name: r.name}, nil))
		r.key = "services: [" + r.name + "/redis]"
		removeAtEnd(t, func() error { _, err := namespaces.Delete(r.name, nil); return err })
	} else {
		engine := cluster.Main.Engine
		must.Value(engine.NetworkCreate(t.Context(), r.name, network.CreateOptions{Driver: "overlay"}))
		r.key, r.option = "networks: ["+r.name+", openfaas]", harness.Env("REDIS_ADDR", "redis:6379")
		removeAtEnd(t, func() error { return engine.NetworkRemove(context.Background(), r.name) })
	}
	r.startOn(t, cluster.Main)
	t.Cleanup(func() { r.stopOn(t, cluster.Main); r.stopOn(t, cluster.Second) })
	return r
}

// removeAtEnd keeps trying, since what used a thing takes a moment to stop.
func removeAtEnd(t *testing.T, remove func() error) {
	t.Cleanup(func() { harness.Eventually(t, harness.Patience, "a removal", remove) })
}

// startOn returns once one more instance, which is empty, runs on the node.
func (r *redis) startOn(t *testing.T, node *harness.Node) {
	name := r.name + "-" + node.Name
	if cluster.Orchestrator == harness.Swarm {
		must.Value(cluster.Main.Engine.ServiceCreate(t.Context(), swarm.ServiceSpec{Annotations: swarm.Annotations{Name: name}, TaskTemplate: swarm.TaskSpec{
			ContainerSpec: &swarm.ContainerSpec{Image: r.image},
			Placement:     &swarm.Placement{Constraints: []string{"node.hostname==" + node.Name}},
			Networks:      []swarm.NetworkAttachmentConfig{{Target: r.name, Aliases: []string{"redis"}}},
		}, EndpointSpec: &swarm.EndpointSpec{Mode: swarm.ResolutionModeDNSRR}}, swarm.ServiceCreateOptions{}))
		harness.Eventually(t, harness.Patience, "Redis to run", func() error {
			if node.Exec(t, "docker", "ps", "--quiet", "--filter", "name="+name) == "" {
				return errors.New("it has no container")
			}
			return nil
		})
		return
	}
	task := &api.Task{
		Name: "redis", Driver: "docker", Config: map[string]any{"image": r.image, "ports": []string{"db"}},
		Services: []*api.Service{{Name: "redis", Provider: "nomad", PortLabel: "db"}},
	}
	group := &api.TaskGroup{Name: new("redis"), Tasks: []*api.Task{task}, Networks: []*api.NetworkResource{{DynamicPorts: []api.Port{{Label: "db", To: 6379}}}}}
	job := (&api.Job{ID: &name, Namespace: &r.name}).AddTaskGroup(group).Constrain(api.NewConstraint("${node.unique.name}", "=", node.Name))
	_, _, err := cluster.NomadClient().Jobs().Register(job, &api.WriteOptions{Namespace: r.name})
	must.OK(t, err)
	harness.Eventually(t, harness.Patience, "Redis to be registered", func() error {
		instances, _, err := cluster.NomadClient().Services().Get("redis", &api.QueryOptions{Namespace: r.name})
		if !slices.ContainsFunc(instances, func(s *api.ServiceRegistration) bool { return s.JobID == name }) {
			return errors.Join(err, errors.New("it is not"))
		}
		return nil
	})
}

func (r *redis) stopOn(t *testing.T, node *harness.Node) {
	name := r.name + "-" + node.Name
	if cluster.Orchestrator == harness.Swarm {
		must.OK(t, harness.UnlessGone(cluster.Main.Engine.ServiceRemove(context.Background(), name)))
		return
	}
	if _, _, err := cluster.NomadClient().Jobs().Deregister(name, true, &api.WriteOptions{Namespace: r.name}); err != nil && !strings.Contains(err.Error(), "exist") {
		t.Error(err)
	}
}

// newVolume returns the name of an empty volume on the second node, which user 1000 may write to.
// Where none can be made, it is the one that the client's configuration has under that name.
func newVolume(t *testing.T, configured string) string {
	name := harness.UniqueName(t)
	if cluster.Orchestrator == harness.Swarm {
		removeAtEnd(t, func() error { return cluster.Second.Engine.VolumeRemove(context.Background(), name, true) })
		return name
	}
	if !hasDynamicVolumes() {
		cluster.Second.Exec(t, "sh", "-c", "rm -f /var/lib/nomad/host_volumes/"+configured+"/*")
		return configured
	}
	volumes := cluster.NomadClient().HostVolumes()
	made, _, err := volumes.Create(&api.HostVolumeCreateRequest{Volume: &api.HostVolume{
		Name: name, PluginID: "mkdir", Parameters: map[string]string{"uid": "1000"},
		Constraints: []*api.Constraint{api.NewConstraint("${node.unique.name}", "=", cluster.Second.Name)},
	}}, nil)
	must.OK(t, err)
	removeAtEnd(t, func() error {
		_, _, err := volumes.Delete(&api.HostVolumeDeleteRequest{ID: made.Volume.ID}, nil)
		return err
	})
	harness.Eventually(t, harness.Patience, "the volume", func() error {
		volume, _, err := volumes.Get(made.Volume.ID, nil)
		if err == nil && volume.State != api.HostVolumeStateReady {
			return fmt.Errorf("it is %s", volume.State)
		}
		return err
	})
	return name
}

// hasDynamicVolumes is false before Nomad 1.10, where scripts/node/nomad-client makes the volumes.
func hasDynamicVolumes() bool {
	_, _, err := cluster.NomadClient().HostVolumes().List(nil, nil)
	return err == nil
}

// shippedRights returns the setting that gives a provider on Nomad only these shipped policies, and the right to read the service.
func (r *redis) shippedRights(t *testing.T, installation string, files ...string) []string {
	if cluster.Orchestrator == harness.Swarm {
		return nil
	}
	edits := []string{"nomad/jobs/openfaas-", "nomad/jobs/" + installation + "-"}
	if !hasDynamicVolumes() {
		edits = append(edits, `"host-volume-read", `, "")
	}
	rules := []string{fmt.Sprintf(`namespace %q { capabilities = ["read-job"] }`, r.name)}
	for _, file := range files {
		rules = append(rules, strings.NewReplacer(edits...).Replace(string(must.Value(os.ReadFile(filepath.Join(cluster.Root, "deploy", "nomad", file))))))
	}
	client, token := cluster.NomadClient(), &api.ACLToken{Type: "client"}
	for _, text := range rules {
		name := harness.UniqueName(t)
		must.Value(client.ACLPolicies().Upsert(&api.ACLPolicy{Name: name, Rules: text}, nil))
		t.Cleanup(func() { must.Value(client.ACLPolicies().Delete(name, nil)) })
		token.Policies = append(token.Policies, name)
	}
	token, _, err := client.ACLTokens().Create(token, nil)
	must.OK(t, err)
	t.Cleanup(func() { must.Value(client.ACLTokens().Delete(token.AccessorID, nil)) })
	return []string{"NOMAD_TOKEN=" + token.SecretID}
}
