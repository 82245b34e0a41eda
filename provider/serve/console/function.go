package console

import (
	"context"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
	"github.com/faas-caravan/faas-caravan/provider/serve/console/history"
)

const (
	chartPoints = 120
	maxReplicas = 100
)

// functionView has the newest revision and the latest event first.
type functionView struct {
	api.FunctionStatus
	condition
	ID spec.ID
	// Sides is the revision that serves and the one that is to replace it, or only one.
	Sides  []side
	Charts []chart
	Span   span
	// MoreReplicas counts those that are left out.
	MoreReplicas int
	MayDeploy    bool
	Call         *callForm
}

func (functionView) template() string { return "function.html" }

// side is one revision of a rollout.
type side struct {
	api.Revision
	Role                string
	Replicas, Available int
	Recent              report.RevisionCalls
}

func (c *Console) functionPage(v visitor, at address) (view, error) {
	id, err := spec.ParseQualifiedID(at.name, "")
	if err != nil {
		return nil, err
	}
	status, err := v.api.Function(id)
	if err != nil {
		return nil, err
	}
	page := functionView{
		FunctionStatus: status, ID: id, condition: conditionOf(status.Replicas, status.AvailableReplicas, &status.Progress),
		MayDeploy: v.May(token.Deploy, id.Namespace),
	}
	if v.May(token.Invoke, id.Namespace) {
		page.Call = &callForm{id.String()}
	}
	switch serving := status.Rollout.ServingRevision; {
	case serving == status.Revision:
		page.addSide("Serving", serving)
	case status.Rollout.State == report.Failed:
		page.addSide("Serving", serving)
		page.addSide("Failed", status.Revision)
	default:
		page.addSide("Old", serving)
		page.addSide("New", status.Revision)
	}
	slices.Reverse(page.History)
	slices.SortStableFunc(page.Events, func(a, b report.Event) int { return b.At.Compare(a.At) })
	page.MoreReplicas = max(0, len(page.ReplicaDetails)-maxReplicas)
	page.ReplicaDetails = page.ReplicaDetails[:len(page.ReplicaDetails)-page.MoreReplicas]

	window := windowFor(time.Since(status.CreatedAt))
	series := c.config.History.Read(context.Background(), window, chartPoints, history.Function{ID: id, Since: status.CreatedAt})
	page.Charts, page.Span = newCharts(series.Functions[0]), span{window, series.Providers, series.Missing}
	return page, nil
}

// addSide adds nothing for a revision that is not in the history.
func (page *functionView) addSide(role string, number int) {
	kept := slices.IndexFunc(page.History, func(r api.Revision) bool { return r.Revision == number })
	if kept < 0 {
		return
	}
	s := side{Revision: page.History[kept], Role: role}
	for _, replica := range page.ReplicaDetails {
		if replica.Revision != number {
			continue
		}
		if s.Replicas++; replica.Available {
			s.Available++
		}
	}
	for _, recent := range page.RecentCalls {
		if recent.Revision == number {
			s.Recent = recent
		}
	}
	page.Sides = append(page.Sides, s)
}

// These say which buttons to offer. The API decides whether a press counts.

func (page functionView) CanPromote() bool { return page.Rollout.Stage != nil }

func (page functionView) CanAbort() bool {
	return page.Rollout.State == report.Progressing && page.Rollout.ServingRevision != 0
}

func (page functionView) CanUndo() bool {
	return page.Rollout.State != report.Progressing && len(page.History) > 1 && page.History[0].UndoOf == 0 &&
		slices.ContainsFunc(page.History[1:], func(r api.Revision) bool { return r.Served })
}
