package remote

import (
	"context"
	"fmt"

	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// RolloutPromote is `rollout promote`.
type RolloutPromote struct{ Function }

// Help implements kong.HelpProvider.
func (*RolloutPromote) Help() string {
	return "It moves on by one step. After the last step comes the window, and promoting that completes the rollout.\n\n" +
		"Example:\n\n  faas-caravan rollout promote resize"
}

// Run ends the stage.
func (c *RolloutPromote) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *RolloutPromote) run(ctx context.Context, out *screen) error {
	return c.steer(ctx, out, api.RolloutAction{Promote: &struct{}{}}, "moves on")
}

// RolloutAbort is `rollout abort`.
type RolloutAbort struct{ Function }

// Help implements kong.HelpProvider.
func (*RolloutAbort) Help() string {
	return "The rollout then reads failed. For one that is already complete, use rollout undo.\n\n" +
		"Example:\n\n  faas-caravan rollout abort resize"
}

// Run gives the rollout up.
func (c *RolloutAbort) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *RolloutAbort) run(ctx context.Context, out *screen) error {
	return c.steer(ctx, out, api.RolloutAction{Abort: &struct{}{}}, "is given up")
}

func (f Function) steer(ctx context.Context, out *screen, action api.RolloutAction, result string) error {
	gateway, id, err := f.connect()
	if err != nil {
		return err
	}
	steered, err := changeRollout[api.Steered](ctx, gateway, id, action)
	if err != nil {
		return err
	}
	out.finish(fmt.Sprintf("%s: revision %d %s; follow it with:\n  faas-caravan rollout status %[1]s\n", id, steered.Revision, result))
	return nil
}
