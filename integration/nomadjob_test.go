//go:build integration

package integration

import (
	"fmt"
	"strings"
	"testing"

	"github.com/hashicorp/go-version"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func onlyOnNomad(t *testing.T) {
	if cluster.Orchestrator != harness.Nomad {
		t.Skip("this is about Nomad's jobs")
	}
	t.Parallel()
}

// From Nomad 2.0.3, a watched template kills its task in a long outage of the servers.
func TestNoTemplateOnThePathOfACallIsWatched(t *testing.T) {
	onlyOnNomad(t)
	nomad := cluster.NomadClient()
	build := must.Value(version.NewVersion(must.Value(nomad.Agent().Members()).Members[0].Tags["build"]))
	hasOnce := build.GreaterThanOrEqual(must.Value(version.NewVersion("1.10.2")))

	fn := cluster.Gateway.DeployReady(t, harness.Secrets(cluster.Gateway.NewSecret(t, "value")), harness.Abrupt)
	for _, id := range []string{"faas-caravan", fn.Workloads(t)[0].Name} {
		job, _, err := nomad.Jobs().Info(id, nil)
		must.OK(t, err)
		for _, group := range job.TaskGroups {
			for _, task := range group.Tasks {
				for _, template := range task.Templates {
					once := template.Once != nil && *template.Once
					if task.Name != "prometheus" && (*template.ChangeMode != "noop" || once != hasOnce) {
						t.Errorf("%s of %s has change_mode %s and once %v", *template.DestPath, task.Name, *template.ChangeMode, once)
					}
				}
			}
		}
	}
}

func TestShippedJobFollowsARenewedRegistryLogin(t *testing.T) {
	onlyOnNomad(t)
	variables := cluster.NomadClient().Variables()
	variable, _, err := variables.Read("nomad/jobs/faas-caravan", nil)
	must.OK(t, err)
	store := func(login string) {
		variable.Items["registry_login"] = login
		_, _, err := variables.Update(variable, nil)
		must.OK(t, err)
	}
	original := variable.Items["registry_login"]
	defer store(original)

	// Another registry's login, so that no other test's function is affected.
	host := harness.UniqueName(t) + ".invalid"
	store(strings.Replace(original, `"auths":{`, fmt.Sprintf(`"auths":{%q:{"username":"a","password":"b"},`, host), 1))
	harness.Eventually(t, harness.Patience, "the provider's config.json to change", func() error {
		if found := cluster.Main.Exec(t, "sh", "-c", `grep -lsF "$0" /var/lib/nomad/alloc/*/provider/secrets/config.json || true`, host); strings.TrimSpace(found) == "" {
			return fmt.Errorf("it lacks %s", host)
		}
		return nil
	})
}

func TestDoctorNamesTheClientsWithoutARelay(t *testing.T) {
	onlyOnNomad(t)
	want := "cannot call http://gateway:8080 from nomad-client-1, nomad-client-2"
	if cluster.Standalone {
		want = "every client that is ready has one"
	}
	wantCommand(t, "doctor --orchestrator nomad --relay", 0, want)
}
