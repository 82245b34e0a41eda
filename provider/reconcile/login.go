package reconcile

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/inputs"
	"github.com/faas-caravan/faas-caravan/provider/decide/rollout"
	"github.com/faas-caravan/faas-caravan/provider/reconcile/track"
)

// renewLogin gives the target a changed registry login in place, where the
// platform can, so that no replica restarts. Elsewhere the step rolls to it.
func (l *loop) renewLogin(ctx context.Context, snapshot track.Snapshot, world rollout.World) (renewed bool, err error) {
	setter, inPlace := l.Driver.(orchestrators.LoginSetter)
	if !inPlace || !snapshot.Record.Live() {
		return false, nil
	}
	next := snapshot.Record.Clone()
	target := next.Workload(next.Target)
	if _, exists := snapshot.Observed[next.Target]; !exists || world.Inputs[target.Revision].Login == target.Inputs.Login {
		return false, nil
	}
	login, err := l.Inputs.Logins.Login(next.Revision(target.Revision).Spec.Image)
	if err != nil || login == nil {
		return false, err
	}
	// The record may be the first sign of a younger provider, whose login counts.
	if err := l.Peers.Reread(ctx); err != nil || !l.Peers.Youngest() {
		return true, err
	}
	// The platform comes first: a record that named a login which the workload lacks would never be put right.
	defer l.function.Invalidate()
	if err := setter.SetLogin(ctx, target.ID, *login); err != nil {
		return true, err
	}
	target.Inputs.Login = inputs.LoginDigest(next, login)
	return true, l.Store.Functions.Swap(ctx, string(l.function.Owner), snapshot.Version, next)
}
