package console

import (
	"cmp"
	"fmt"
	"net/url"
	"strconv"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// maxActionForm has room for a call's ID, which its caller chose.
const maxActionForm = 16 << 10

// act does what a button asks for.
func (c *Console) act(r *request, v visitor, action string) error {
	form, err := r.form(maxActionForm)
	if err != nil {
		return err
	}
	switch action {
	case "promote":
		return changeRollout(v, form, api.RolloutAction{Promote: &struct{}{}})
	case "abort":
		return changeRollout(v, form, api.RolloutAction{Abort: &struct{}{}})
	case "undo":
		to, err := strconv.Atoi(cmp.Or(form.Get("to"), "0"))
		if err != nil {
			return orchestrators.Invalid("to: give the number of a revision")
		}
		return changeRollout(v, form, api.RolloutAction{Undo: &api.Undo{To: to}})
	case "retry":
		return changeAsync(v, form, api.AsyncChange{Retry: form.Get("id")})
	case "cancel":
		return changeAsync(v, form, api.AsyncChange{Cancel: form.Get("id")})
	case "examine":
		if err := v.CheckRole(token.Admin); err != nil {
			return err
		}
		c.doctor.report(0)
		return nil
	}
	return errNoPage
}

func changeRollout(v visitor, form url.Values, action api.RolloutAction) error {
	id, err := spec.ParseQualifiedID(form.Get("function"), "")
	if err != nil {
		return err
	}
	if shown := form.Get("shown"); shown != "" {
		status, err := v.api.Function(id)
		if err != nil {
			return err
		}
		step := 0
		if stage := status.Rollout.Stage; stage != nil {
			step = stage.Step
		}
		if shown != fmt.Sprint(status.Revision, "/", step) {
			return orchestrators.Errorf(orchestrators.ErrConflict, "%s has moved on since the page showed it: look again", id)
		}
	}
	return v.api.ChangeRollout(id, action)
}

func changeAsync(v visitor, form url.Values, change api.AsyncChange) error {
	namespace, err := spec.ParseNamespace(form.Get("namespace"))
	if err != nil {
		return err
	}
	return v.api.ChangeAsync(namespace, change)
}
