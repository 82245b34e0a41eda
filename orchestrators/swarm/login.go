package swarm

import (
	"context"

	"github.com/docker/docker/api/types/registry"
	"github.com/docker/docker/api/types/swarm"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// SetLogin implements orchestrators.LoginSetter. Swarm leaves alone the tasks
// that have their image, and replaces those that have yet to pull it.
func (d *Driver) SetLogin(ctx context.Context, id orchestrators.WorkloadID, login orchestrators.RegistryLogin) error {
	encoded, err := encodeLogin(login)
	if err != nil {
		return err
	}
	service, err := d.findService(ctx, id)
	if err != nil {
		return err
	}
	// Swarm chooses those tasks once. If it replaced them in turn, as by default,
	// it would stop one that had begun to take calls while it waited.
	service.Spec.UpdateConfig = &swarm.UpdateConfig{Parallelism: 0, FailureAction: swarm.UpdateFailureActionContinue}
	return d.updateService(ctx, service, encoded)
}

func encodeLogin(login orchestrators.RegistryLogin) (string, error) {
	encoded, err := registry.EncodeAuthConfig(registry.AuthConfig{
		ServerAddress: login.Server, Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken,
	})
	if err != nil {
		return "", orchestrators.Invalid("the login for %s: %w", login.Server, err)
	}
	return encoded, nil
}
