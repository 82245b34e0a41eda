package console

import (
	"cmp"
	"slices"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const maxCalls, maxSchedules = 50, 100

type asyncView struct {
	api.AsyncList
	Function  string
	State     report.CallState
	Schedules []report.Function
	// MoreSchedules counts those that are left out.
	MoreSchedules int
	MayDeploy     bool
}

func (asyncView) template() string { return "async.html" }

func (asyncView) States() []report.CallState {
	return []report.CallState{report.CallWaiting, report.CallRunning, report.CallRetrying, report.CallCallingBack, report.CallFailed, report.CallDone}
}

func (asyncView) FunctionOf(call report.Call) spec.ID {
	return spec.ID{Name: call.Function, Namespace: call.Namespace}
}

func (c *Console) asyncPage(v visitor, at address) (view, error) {
	page := asyncView{Function: at.query.Get("function"), State: report.CallState(at.query.Get("state")), MayDeploy: v.CheckRole(token.Deploy) == nil}
	functions, err := v.api.Functions()
	if err != nil {
		return nil, err
	}
	if page.AsyncList, err = v.api.AsyncCalls(page.Function, page.State, maxCalls); err != nil {
		return nil, err
	}
	scheduled := slices.DeleteFunc(functions, func(f report.Function) bool {
		return f.Schedule == nil || page.Function != "" && page.Function != f.ID.String()
	})
	// One that will not fire has no next run, and so comes first.
	slices.SortFunc(scheduled, func(a, b report.Function) int {
		return cmp.Or(a.Schedule.Next.Compare(b.Schedule.Next), cmp.Compare(a.ID.Namespace, b.ID.Namespace), cmp.Compare(a.ID.Name, b.ID.Name))
	})
	page.MoreSchedules = max(0, len(scheduled)-maxSchedules)
	page.Schedules = scheduled[:len(scheduled)-page.MoreSchedules]
	return page, nil
}

func (asyncView) LastAttempt(call report.Call) *report.Attempt {
	if len(call.Attempts) == 0 {
		return nil
	}
	return &call.Attempts[len(call.Attempts)-1]
}
