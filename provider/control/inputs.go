package control

import (
	"context"
	"slices"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// inputs returns what a new workload of the revision would be given.
func (c *Control) inputs(f *record.Function, revision *record.Revision) record.Inputs {
	inputs := record.Inputs{Secrets: c.mounts(f, revision)}
	login, err := c.config.Images.Login(revision.Spec.Image)
	inputs.Login = loginDigest(f, login)
	// Providers whose credentials differ would otherwise roll the function back and forth.
	if target := f.Workload(f.Target); target != nil && target.Revision == revision.Number && (err != nil || !c.Peers.Youngest()) {
		inputs.Login = target.Inputs.Login
	}
	return inputs
}

// loginDigest is short, so that it tells of a change but cannot confirm a guess at the password.
func loginDigest(f *record.Function, login *orchestrators.RegistryLogin) string {
	if login == nil {
		return ""
	}
	return record.Digest(5, f.UID, login.Username, login.Password, login.IdentityToken)
}

// mounts returns the current value of each of the revision's secrets.
func (c *Control) mounts(f *record.Function, revision *record.Revision) []orchestrators.SecretMount {
	var mounts []orchestrators.SecretMount
	for _, name := range revision.Spec.Secrets {
		mount := orchestrators.SecretMount{Name: name}
		if secret := c.store.Secrets.Cached(secretHandle(f, name)).Value; secret != nil {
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

// secretsMoved reports whether a live function's target lacks a current value that it has not already failed with.
func (c *Control) secretsMoved(f *record.Function) bool {
	target := f.Workload(f.Target)
	if target == nil || len(target.Inputs.Secrets) == 0 {
		return false
	}
	current := c.mounts(f, f.Revision(target.Revision))
	return !slices.Equal(current, target.Inputs.Secrets) && !slices.Equal(current, f.Rollout.FailedInputs.Secrets)
}

// rereadInputs reports whether w, which next adds to stored, was planned from inputs that no longer hold.
func (c *Control) rereadInputs(ctx context.Context, stored, next *record.Function, w record.Workload) (changed bool, err error) {
	if target := stored.Workload(stored.Target); target != nil && target.Revision == w.Revision && target.Inputs.Login != w.Inputs.Login {
		// The workload that this replaces may be the first sign of a younger provider.
		if err := c.Peers.Reread(ctx); err != nil || !c.Peers.Youngest() {
			return true, err
		}
	}
	return c.rereadSecrets(ctx, next, w)
}

// rereadSecrets keeps a provider that is behind from giving a new workload an old value.
func (c *Control) rereadSecrets(ctx context.Context, f *record.Function, w record.Workload) (changed bool, err error) {
	for _, mount := range w.Inputs.Secrets {
		if _, err := c.store.Secrets.Read(ctx, secretHandle(f, mount.Name)); err != nil {
			return false, err
		}
	}
	return !slices.Equal(c.mounts(f, f.Revision(w.Revision)), w.Inputs.Secrets), nil
}

func secretHandle(f *record.Function, name string) string {
	return record.Handle(spec.ID{Name: name, Namespace: f.ID.Namespace})
}
