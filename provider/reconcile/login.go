package reconcile

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

// renewLogins gives the workloads that take calls a changed registry login in place,
// where the platform can, so that no replica restarts. Elsewhere the step rolls to it.
func (l *loop) renewLogins(ctx context.Context, snapshot track.Snapshot, world rollout.World) (renewed bool, err error) {
	setter, inPlace := l.Driver.(orchestrators.LoginSetter)
	f := snapshot.Record
	if !inPlace || !f.Live() {
		return false, nil
	}
	for _, id := range []orchestrators.WorkloadID{f.Target, f.Serving} {
		w := f.Workload(id)
		if _, exists := snapshot.Observed[id]; !exists || world.Inputs[w.Revision].Login == w.Inputs.Login {
			continue
		}
		login, err := l.Inputs.Logins.Login(f.Revision(w.Revision).Spec.Image)
		if err != nil {
			return false, err
		}
		if login != nil && l.Peers.Youngest() {
			return true, l.setLogin(ctx, setter, snapshot, id, login)
		}
	}
	return false, nil
}

func (l *loop) setLogin(ctx context.Context, setter orchestrators.LoginSetter, snapshot track.Snapshot, id orchestrators.WorkloadID, login *orchestrators.RegistryLogin) error {
	// The record may be the first sign of a younger provider, whose login counts.
	if err := l.Peers.Reread(ctx); err != nil || !l.Peers.Youngest() {
		return err
	}
	// The platform comes first: a record that named a login which the workload lacks would never be put right.
	defer l.function.Invalidate()
	if err := setter.SetLogin(ctx, id, *login); err != nil {
		return err
	}
	next := snapshot.Record.Clone()
	next.Workload(id).Inputs.Login = inputs.LoginDigest(next, login)
	return l.Store.Functions.Swap(ctx, string(l.function.Owner), snapshot.Version, next)
}
