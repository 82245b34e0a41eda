package api

import (
	"context"
	"reflect"

	"github.com/openfaas/faas-provider/types"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// RolloutAction is one of three requests. It travels in a PUT to /system/functions,
// since the gateway forwards no route that it does not know.
type RolloutAction struct {
	Undo    *Undo     `json:"undo,omitempty"`
	Promote *struct{} `json:"promote,omitempty"`
	Abort   *struct{} `json:"abort,omitempty"`
}

// Undo asks for an earlier revision.
type Undo struct {
	// To is the revision. Zero is the previous good one.
	To int `json:"to,omitempty"`
}

// Undone is the answer to an Undo.
type Undone struct {
	Restored int `json:"restored"`
}

// Steered is the answer to a promote or an abort.
type Steered struct {
	// Revision is the one whose rollout it was.
	Revision int `json:"revision"`
}

// given returns the names of the requests that are set.
func (a RolloutAction) given() (names []string) {
	if a.Undo != nil {
		names = append(names, "undo")
	}
	if a.Promote != nil {
		names = append(names, "promote")
	}
	if a.Abort != nil {
		names = append(names, "abort")
	}
	return names
}

func (a *API) changeRollout(ctx context.Context, r *request, d deployment) error {
	id, err := r.permit(spec.ParseID(d.Service, d.Namespace))
	if err != nil {
		return err
	}
	if names := d.given(); len(names) > 1 || !reflect.DeepEqual(d.FunctionDeployment, types.FunctionDeployment{Service: d.Service, Namespace: d.Namespace}) {
		return orchestrators.Invalid("%s acts on a whole revision: send only service and namespace beside it", names[0])
	}
	if r.subject += " (" + d.given()[0] + ")"; d.Undo != nil {
		return a.undo(ctx, r, id, d.Undo.To)
	}
	steer := a.config.WritesBy(r.caller.Name).Promote
	if d.Abort != nil {
		steer = a.config.WritesBy(r.caller.Name).Abort
	}
	revision, err := steer(ctx, id)
	if err != nil {
		return err
	}
	return r.reply(fasthttp.StatusAccepted, Steered{Revision: revision})
}

func (a *API) undo(ctx context.Context, r *request, id spec.ID, to int) error {
	if to < 0 {
		return orchestrators.Invalid("undo.to: give a revision from the history, or leave it out for the previous good one")
	}
	restored, err := a.config.WritesBy(r.caller.Name).Undo(ctx, id, to)
	if err != nil {
		return err
	}
	return r.reply(fasthttp.StatusAccepted, Undone{Restored: restored})
}
