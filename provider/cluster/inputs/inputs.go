// Package inputs finds what a workload takes from outside its revision, which is secret
// values, a registry login and the addresses of services, and builds what the platform is asked to run.
package inputs

import (
	"context"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// Logins holds the registries' credentials.
type Logins interface {
	// Login returns nil if there is none for the image's registry.
	Login(image string) (*orchestrators.RegistryLogin, error)
}

// Source is where inputs come from.
type Source struct {
	Secrets *store.Table[record.Secret]
	Logins  Logins
	// NodesOwnLogins says that workloads are meant to have no login.
	NodesOwnLogins bool
	Peers          *peers.Peers
	Services       *Services
}

// For returns what a new workload of the revision would be given. If the login
// that it needs cannot be had, the error says why, and the inputs stay as they are.
func (s *Source) For(f *record.Function, revision *record.Revision) (record.Inputs, error) {
	login, err := s.Logins.Login(revision.Spec.Image)
	inputs := record.Inputs{Secrets: s.Mounts(f, revision), Login: LoginDigest(f, login), Services: s.Services.For(f, revision)}
	i := slices.IndexFunc(f.Workloads, func(w record.Workload) bool {
		return w.Revision == revision.Number && (w.ID == f.Target || w.ID == f.Serving && f.Workload(f.Target).Revision != w.Revision)
	})
	if i < 0 {
		if err == nil && revision.HasLogin {
			err = s.RequireLogin(revision)
		}
		return inputs, err
	}
	current := f.Workloads[i].Inputs
	if err == nil && current.Login != "" {
		err = s.RequireLogin(revision)
	}
	if err != nil {
		return current, err
	}
	// Providers whose credentials differ would otherwise roll the function back and forth.
	if !s.Peers.Youngest() {
		inputs.Login = current.Login
	}
	return inputs, nil
}

// RequireLogin fails if there is no login for a revision that is known to need one.
func (s *Source) RequireLogin(revision *record.Revision) error {
	login, err := s.Logins.Login(revision.Spec.Image)
	if err == nil && login == nil && !s.NodesOwnLogins {
		return orchestrators.Errorf(orchestrators.ErrUnavailable,
			"this provider has no login for %s, which was deployed with one: put it back in DOCKER_CONFIG, or remove the function and deploy it anew", revision.Spec.Image)
	}
	return err
}

// LoginDigest is short, so that it tells of a change but cannot confirm a guess at the password.
func LoginDigest(f *record.Function, login *orchestrators.RegistryLogin) string {
	if login == nil {
		return ""
	}
	return record.Digest(5, f.UID, login.Username, login.Password, login.IdentityToken)
}

// Mounts returns the current value of each of the revision's secrets.
func (s *Source) Mounts(f *record.Function, revision *record.Revision) []orchestrators.SecretMount {
	var mounts []orchestrators.SecretMount
	for _, name := range revision.Spec.Secrets {
		mount := orchestrators.SecretMount{Name: name}
		if secret := s.Secrets.Cached(f.SecretHandle(name)).Value; secret != nil {
			mount.ID = secret.Value
		} else {
			mount.ID = formerValue(f, revision, name)
		}
		mounts = append(mounts, mount)
	}
	return mounts
}

// formerValue serves a name with no record that can be opened: it is inherited, or was deleted in a race with a deploy.
func formerValue(f *record.Function, revision *record.Revision, name string) orchestrators.SecretID {
	candidates := slices.Clone(revision.Inherited)
	if target := f.Workload(f.Target); target != nil {
		candidates = append(candidates, target.Inputs.Secrets...)
	}
	for _, mount := range candidates {
		if mount.Name == name {
			return mount.ID
		}
	}
	return ""
}

// SecretsChanged reports whether a live function's target lacks a current value that it has not already failed with.
func (s *Source) SecretsChanged(f *record.Function) bool {
	target := f.Workload(f.Target)
	if target == nil || len(target.Inputs.Secrets) == 0 {
		return false
	}
	current := s.Mounts(f, f.Revision(target.Revision))
	return !slices.Equal(current, target.Inputs.Secrets) && !slices.Equal(current, f.Rollout.FailedInputs.Secrets)
}

// Outdated asks the orchestrator whether w, which next adds to stored, was planned from inputs that no longer hold.
func (s *Source) Outdated(ctx context.Context, stored, next *record.Function, w record.Workload) (bool, error) {
	if target := stored.Workload(stored.Target); target != nil && target.Revision == w.Revision && target.Inputs.Login != w.Inputs.Login {
		// The workload that this replaces may be the first sign of a younger provider.
		if err := s.Peers.Reread(ctx); err != nil || !s.Peers.Youngest() {
			return true, err
		}
	}
	if s.Services.Outdated(ctx, stored, next.Revision(w.Revision), w) {
		return true, nil
	}
	return s.SecretsOutdated(ctx, next, w)
}

// SecretsOutdated keeps a provider that is behind from giving a new workload an old value.
func (s *Source) SecretsOutdated(ctx context.Context, f *record.Function, w record.Workload) (bool, error) {
	for _, mount := range w.Inputs.Secrets {
		if _, err := s.Secrets.Read(ctx, f.SecretHandle(mount.Name)); err != nil {
			return false, err
		}
	}
	return !slices.Equal(s.Mounts(f, f.Revision(w.Revision)), w.Inputs.Secrets), nil
}
