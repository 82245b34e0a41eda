package swarm

import (
	"context"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/mount"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	maxSecretBytes = 500<<10 - 1
	// Swarm sets no limit. This keeps a task's secrets within one gRPC message of the default size.
	maxMountedBytes = 3 << 20

	// inheritedPrefix, which no ID of the provider's can have, is followed by Swarm's ID of the secret.
	inheritedPrefix = "inherited."
	// faas-swarm put these on its secrets and its functions' services.
	inheritedOwnerLabel    = "com.openfaas.owner"
	inheritedFunctionLabel = "com.openfaas.function"
)

// CreateSecret implements orchestrators.Secrets.
func (d *Driver) CreateSecret(ctx context.Context, id orchestrators.SecretID, value []byte) error {
	if len(value) == 0 || len(value) > maxSecretBytes {
		return orchestrators.Invalid("a secret on Swarm has 1 to %d bytes, not %d", maxSecretBytes, len(value))
	}
	_, err := d.engine.SecretCreate(ctx, swarm.SecretSpec{
		Annotations: swarm.Annotations{Name: d.storePrefix() + string(id), Labels: d.installationLabels()},
		Data:        value,
	})
	return classify(err)
}

// RemoveOrphanCopies implements orchestrators.Secrets. Workloads share a secret, so there are no copies.
func (d *Driver) RemoveOrphanCopies(context.Context, time.Time) error { return nil }

// ListSecrets implements orchestrators.Secrets.
func (d *Driver) ListSecrets(ctx context.Context) ([]orchestrators.SecretID, error) {
	secrets, err := d.engine.SecretList(ctx, swarm.SecretListOptions{Filters: d.nameFilter(d.storePrefix())})
	if err != nil {
		return nil, classify(err)
	}
	var ids []orchestrators.SecretID
	for _, secret := range secrets {
		if id, named := strings.CutPrefix(secret.Spec.Name, d.storePrefix()); named && d.owns(secret.Spec.Labels) {
			ids = append(ids, orchestrators.SecretID(id))
		}
	}
	return ids, nil
}

// RemoveSecret implements orchestrators.Secrets. It leaves an inherited secret alone.
func (d *Driver) RemoveSecret(ctx context.Context, id orchestrators.SecretID) error {
	secret, err := d.findSecret(ctx, id)
	if err == nil && d.owns(secret.Spec.Labels) {
		err = classify(d.engine.SecretRemove(ctx, secret.ID))
	}
	return orchestrators.IgnoreNotFound(err)
}

// InheritedSecret implements orchestrators.Secrets.
func (d *Driver) InheritedSecret(ctx context.Context, name string) (orchestrators.SecretID, error) {
	secrets, err := d.engine.SecretList(ctx, swarm.SecretListOptions{Filters: filters.NewArgs(filters.Arg("names", name))})
	if err != nil {
		return "", classify(err)
	}
	i := slices.IndexFunc(secrets, func(s swarm.Secret) bool { return s.Spec.Name == name && isInheritable(s) })
	if i < 0 {
		return "", notFound("secret %s not found", name)
	}
	services, err := d.engine.ServiceList(ctx, swarm.ServiceListOptions{})
	if err != nil {
		return "", classify(err)
	}
	if slices.ContainsFunc(services, func(s swarm.Service) bool { return mountsAsCredential(s, secrets[i].ID) }) {
		return "", notFound("secret %s is a credential of the installation, which no function may mount", name)
	}
	return orchestrators.SecretID(inheritedPrefix + secrets[i].ID), nil
}

func isInheritable(secret swarm.Secret) bool {
	_, marked := secret.Spec.Labels[installationLabel]
	return secret.Spec.Labels[inheritedOwnerLabel] == "openfaas" && !marked && !isBasicAuth(secret.Spec.Name)
}

// isBasicAuth allows for the prefix that `docker stack deploy` gives a name.
func isBasicAuth(name string) bool {
	name = strings.ToLower(name)
	return strings.HasSuffix(name, "basic-auth-user") || strings.HasSuffix(name, "basic-auth-password")
}

// mountsAsCredential reports whether a service mounts a secret and is a gateway or
// a provider: no function, and trusted with the password or the engine's socket.
func mountsAsCredential(service swarm.Service, secretID string) bool {
	process := service.Spec.TaskTemplate.ContainerSpec
	if process == nil || service.Spec.Labels[ownerLabel] != "" || service.Spec.Labels[inheritedFunctionLabel] != "" {
		return false
	}
	mounts := false
	trusted := slices.ContainsFunc(process.Mounts, func(m mount.Mount) bool { return path.Base(m.Source) == "docker.sock" })
	for _, reference := range process.Secrets {
		mounts = mounts || reference.SecretID == secretID
		trusted = trusted || reference.File != nil && isBasicAuth(reference.File.Name)
	}
	return mounts && trusted
}

// findSecret returns a secret of the installation, or an inherited one.
func (d *Driver) findSecret(ctx context.Context, id orchestrators.SecretID) (swarm.Secret, error) {
	reference, inherited := strings.CutPrefix(string(id), inheritedPrefix)
	if !inherited {
		reference = d.storePrefix() + reference
	}
	secret, _, err := d.engine.SecretInspectWithRaw(ctx, reference)
	switch {
	case err != nil:
		return swarm.Secret{}, classify(err)
	case inherited && secret.ID == reference && isInheritable(secret), !inherited && d.owns(secret.Spec.Labels):
		return secret, nil
	}
	return swarm.Secret{}, notFound("secret %s: %w", reference, errNotOwned)
}

func (d *Driver) secretReferences(ctx context.Context, mounts []orchestrators.SecretMount) ([]*swarm.SecretReference, error) {
	var references []*swarm.SecretReference
	for _, m := range mounts {
		secret, err := d.findSecret(ctx, m.ID)
		if err != nil {
			return nil, err
		}
		references = append(references, &swarm.SecretReference{
			SecretID:   secret.ID,
			SecretName: secret.Spec.Name,
			File:       &swarm.SecretReferenceFileTarget{Name: path.Join(orchestrators.SecretDir, m.Name), UID: "0", GID: "0", Mode: 0o444},
		})
	}
	return references, nil
}
