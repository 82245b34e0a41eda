//go:build integration

package integration

import (
	"errors"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/swarm"
	"github.com/hashicorp/nomad/api"
	"github.com/openfaas/faas-provider/types"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestSecretsArriveByteForByte(t *testing.T) {
	t.Parallel()
	client, name := cluster.Gateway, harness.UniqueName(t)
	binary, text := types.Secret{Name: name + ".key", RawValue: []byte("\x00\xff\r\n {{ .X }} ${Y}\n")}, types.Secret{Name: name, Value: " plain \n"}
	for _, secret := range []types.Secret{binary, text} {
		_, err := client.SDK.CreateSecret(t.Context(), secret)
		must.OK(t, err)
	}
	unlisted := client.NewSecret(t, "not for this function")
	client.Secret(t, http.MethodPost, name, "again").Want(t, http.StatusConflict)
	client.Secret(t, http.MethodPut, name+"-absent", "x").Want(t, http.StatusNotFound)
	client.Secret(t, http.MethodPost, name+"-huge", strings.Repeat("x", 600<<10)).Want(t, http.StatusBadRequest, "bytes")
	listed, err := client.SDK.GetSecrets(t.Context(), "")
	must.OK(t, err)
	if !slices.ContainsFunc(listed, func(s types.Secret) bool { return s.Name == binary.Name && s.Value == "" && s.RawValue == nil }) {
		t.Errorf("the list is %+v", listed)
	}

	fn := client.DeployReady(t, harness.Secrets(binary.Name, text.Name), harness.Abrupt, cluster.On(cluster.Second))
	fn.WantSecret(t, binary.Name, string(binary.RawValue))
	fn.WantSecret(t, text.Name, text.Value)
	fn.Call(t, harness.SecretRoute(unlisted)).Want(t, http.StatusInternalServerError, "no such file")

	for _, refused := range []string{name + "-absent", "basic-auth-password", "registry-login"} {
		client.DoJSON(t, http.MethodPost, "/system/functions", client.NewFunction(t, harness.Secrets(refused)).Spec).Want(t, http.StatusBadRequest, refused)
	}
}

func TestSecretUpdateRollsItsUsersAndDeleteLeavesNothing(t *testing.T) {
	t.Parallel()
	installation := cluster.NewInstallation(t)
	provider := cluster.StartProvider(t, installation, "log_level=trace")
	name := provider.NewSecret(t, "first-value")
	busy := provider.Deploy(t, harness.Secrets(name), harness.Replicas(2), harness.Abrupt)
	sleeping := asleep(t, provider.Client, harness.Secrets(name))
	busy.WaitSettled(t)
	load := busy.StartLoad(t, harness.LoadOptions{})

	provider.Secret(t, http.MethodPut, name, "second-value").Want(t, http.StatusAccepted)
	busy.WaitReplaced(t)
	load.Stop().WantNoFailure(t)
	busy.WantSecret(t, name, "second-value")
	if status := sleeping.Status(t); status.Replicas != 0 {
		t.Errorf("the update woke a sleeping function: %+v", status)
	}
	sleeping.WantSecret(t, name, "second-value")

	provider.Secret(t, http.MethodDelete, name, "").Want(t, http.StatusConflict, busy.Name, sleeping.Name)
	status := provider.Get(t, busy.StatusPath()+"&replicas=1&history=1")
	busy.Delete(t)
	sleeping.Delete(t)
	provider.Secret(t, http.MethodDelete, name, "").Want(t, http.StatusAccepted)
	provider.Get(t, "/system/secrets").Want(t, http.StatusOK, "[]")
	cluster.WaitEmpty(t, installation)
	for _, secret := range []string{"first-value", "second-value", cluster.Password} {
		if text := provider.Logs() + string(status.Body); strings.Contains(text, secret) {
			t.Errorf("%q shows in %s", secret, text)
		}
	}
}

func TestFailedRotationKeepsTheOldValueOnlyInRunningReplicas(t *testing.T) {
	t.Parallel()
	provider := cluster.Provider(t)
	name := provider.NewSecret(t, "0")
	fn := provider.DeployReady(t, harness.Secrets(name), harness.Env("exit_code_file", "/var/openfaas/secrets/"+name), harness.Replicas(1), harness.Abrupt)
	fn.Update(t, harness.Version("2"))
	fn.WaitReplaced(t)
	load := fn.StartLoad(t, harness.LoadOptions{})

	provider.Secret(t, http.MethodPut, name, "3").Want(t, http.StatusAccepted)
	fn.WaitFailed(t, "keep the old secret values")
	fn.WantSecret(t, name, "0")

	provider.Secret(t, http.MethodPut, name, "00").Want(t, http.StatusAccepted)
	wantCommand(t, "rollout undo "+fn.Name, 0)
	fn.WaitReplaced(t)
	fn.WantSecret(t, name, "00")
	load.Stop().WantNoFailure(t)
}

func TestThePlatformGuardsSecrets(t *testing.T) {
	t.Parallel()
	if cluster.Orchestrator == harness.Swarm {
		testSecretOfFaasSwarmIsUsedAsItIs(t)
	} else {
		testJobReadsNoOtherJobsSecrets(t)
	}
}

func testSecretOfFaasSwarmIsUsedAsItIs(t *testing.T) {
	create := func(labels map[string]string) string {
		spec := swarm.SecretSpec{Annotations: swarm.Annotations{Name: harness.UniqueName(t), Labels: labels}, Data: []byte("inherited")}
		_, err := cluster.Main.Engine.SecretCreate(t.Context(), spec)
		must.OK(t, err)
		return spec.Name
	}
	client, inherited, foreign := cluster.Gateway, create(map[string]string{"com.openfaas.owner": "openfaas"}), create(nil)
	client.DeployReady(t, harness.Secrets(inherited), harness.Abrupt).WantSecret(t, inherited, "inherited")
	client.DoJSON(t, http.MethodPost, "/system/functions", client.NewFunction(t, harness.Secrets(foreign)).Spec).Want(t, http.StatusBadRequest, foreign)
}

// A function is given no token, so the test asks with the identity that Nomad renders its secrets with.
func testJobReadsNoOtherJobsSecrets(t *testing.T) {
	owner := cluster.Gateway.DeployReady(t, harness.Secrets(cluster.Gateway.NewSecret(t, "mine")), harness.Abrupt)
	if env := owner.Call(t, "/env").Body; strings.Contains(string(env), "NOMAD_TOKEN") {
		t.Errorf("the function has a token: %s", env)
	}
	nomad, ownersJob := cluster.NomadClient(), owner.Workloads(t)[0].Name
	job, _, err := nomad.Jobs().Info(ownersJob, nil)
	must.OK(t, err)
	job.ID, job.Name, job.Meta = new(harness.UniqueName(t)), nil, nil
	job.TaskGroups[0].Name = new("copy")
	_, _, err = nomad.Jobs().Register(job, nil)
	must.OK(t, err)
	defer cluster.RemoveByHand(t, harness.Workload{Name: *job.ID})

	harness.Eventually(t, harness.Patience, "a copy of the job to be refused the secret", func() error {
		allocations, _, err := nomad.Jobs().Allocations(*job.ID, false, nil)
		must.OK(t, err)
		for _, allocation := range allocations {
			for _, task := range allocation.TaskStates {
				if !task.StartedAt.IsZero() {
					t.Fatal("it has started")
				}
				if slices.ContainsFunc(task.Events, func(e *api.TaskEvent) bool { return strings.Contains(e.DisplayMessage, "nomad/jobs/"+ownersJob) }) {
					return nil
				}
			}
		}
		return errors.New("no event names the variable")
	})
}
