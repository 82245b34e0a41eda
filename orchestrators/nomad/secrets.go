package nomad

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// A variable holds 64 KiB. That fits this many bytes in base64, split over maxMounts items.
	maxSecretBytes = 47 << 10
	maxMounts      = 128

	// jobVariables is where a job can read the variable of its own name with no policy.
	jobVariables = "nomad/jobs/"
)

func (d *Driver) secretPath(id orchestrators.SecretID) string {
	return d.variablePrefix() + "secrets/" + string(id)
}

// mountItem names the item of a copy that holds the workload's i-th secret.
func mountItem(i int) string { return "s" + strconv.Itoa(i) }

// CreateSecret implements [orchestrators.Secrets].
func (d *Driver) CreateSecret(ctx context.Context, id orchestrators.SecretID, value []byte) error {
	if len(value) == 0 || len(value) > maxSecretBytes {
		return orchestrators.Invalid("a secret on Nomad holds 1 to %d bytes, not %d", maxSecretBytes, len(value))
	}
	_, _, err := d.writes.Variables().CheckedCreate(dataVariable(d.secretPath(id), value), writeOptions(ctx))
	return classify("create secret "+string(id), err)
}

// ListSecrets implements [orchestrators.Secrets].
func (d *Driver) ListSecrets(ctx context.Context) ([]orchestrators.SecretID, error) {
	prefix := d.secretPath("")
	variables, err := d.listVariables(ctx, prefix)
	if err != nil {
		return nil, err
	}
	ids := make([]orchestrators.SecretID, len(variables))
	for i, variable := range variables {
		ids[i] = orchestrators.SecretID(strings.TrimPrefix(variable.Path, prefix))
	}
	return ids, nil
}

// RemoveSecret implements [orchestrators.Secrets]. Workloads keep their own copies.
func (d *Driver) RemoveSecret(ctx context.Context, id orchestrators.SecretID) error {
	_, err := d.writes.Variables().Delete(d.secretPath(id), writeOptions(ctx))
	return classify("remove secret "+string(id), err)
}

// InheritedSecret implements [orchestrators.Secrets]. Older providers kept theirs in Vault.
func (d *Driver) InheritedSecret(_ context.Context, name string) (orchestrators.SecretID, error) {
	return "", orchestrators.Errorf(orchestrators.ErrNotFound, "there is no secret %q", name)
}

// copySecrets puts a workload's values where its job can read them. It comes
// before the job, so a crash leaves at worst a copy for RemoveOrphanCopies.
func (d *Driver) copySecrets(ctx context.Context, spec orchestrators.WorkloadSpec) error {
	jobID := d.jobID(spec.ID)
	// Any job of this name could read the copy, so there must be none yet.
	switch _, err := readJob(ctx, d.writes, jobID); {
	case err == nil:
		return orchestrators.Errorf(orchestrators.ErrConflict, "job %s exists", jobID)
	case !errors.Is(err, orchestrators.ErrNotFound):
		return err
	}

	secrets := make([]*api.Variable, len(spec.Secrets))
	err := inParallel(ctx, len(secrets), func(ctx context.Context, i int) (err error) {
		secrets[i], err = readVariable(ctx, d.reads, d.secretPath(spec.Secrets[i].ID))
		return err
	})
	if err != nil {
		return err
	}
	copied := &api.Variable{Path: jobVariables + jobID, Items: api.VariableItems{installationKey: d.config.Installation}}
	for i, secret := range secrets {
		copied.Items[mountItem(i)] = secret.Items[dataItem]
	}

	_, _, err = d.writes.Variables().CheckedCreate(copied, writeOptions(ctx))
	if earlier, ok := errors.AsType[api.ErrCASConflict](err); ok && d.isOurs(earlier.Conflict.Items) {
		// Writing it again resets its age, so that it is not removed as an orphan.
		_, _, err = d.writes.Variables().Update(copied, writeOptions(ctx))
	}
	if answerContains(err, "limited to 64KiB") {
		return orchestrators.Invalid("secrets: those of one function hold at most %d bytes together on Nomad", maxSecretBytes)
	}
	return classify("copy secrets to "+copied.Path, err)
}

// removeCopy removes a job's copy of its secrets if it is ours and old enough.
func (d *Driver) removeCopy(ctx context.Context, jobID string, old func(written time.Time) bool) error {
	copied, err := readVariable(ctx, d.writes, jobVariables+jobID)
	if err != nil || !d.isOurs(copied.Items) || !old(time.Unix(0, copied.ModifyTime)) {
		return orchestrators.IgnoreNotFound(err)
	}
	if err := d.deleteVariable(ctx, copied.Path, copied.ModifyIndex); !errors.Is(err, orchestrators.ErrConflict) {
		return err
	}
	// Another provider has just written it, and is about to register the job.
	return nil
}

// RemoveOrphanCopies implements [orchestrators.Secrets].
func (d *Driver) RemoveOrphanCopies(ctx context.Context, cutoff time.Time) error {
	copies, err := d.listVariables(ctx, jobVariables+d.jobPrefix())
	if err != nil || len(copies) == 0 {
		return err
	}
	jobs, err := d.listJobs(ctx, nil)
	if err != nil {
		return err
	}
	exists := make(map[string]bool, len(jobs))
	for _, job := range jobs {
		exists[job.ID] = true
	}
	for _, copied := range copies {
		jobID := strings.TrimPrefix(copied.Path, jobVariables)
		if !exists[jobID] && !strings.Contains(jobID, "/") {
			if err := d.removeCopy(ctx, jobID, cutoff.After); err != nil {
				return err
			}
		}
	}
	return nil
}
