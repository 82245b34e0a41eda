package api

import (
	"context"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// eventQuery is ?events=1, with the since that may go with it.
type eventQuery struct {
	wanted bool
	since  time.Time
}

func (r *request) eventQuery() (query eventQuery, err error) {
	if query.wanted, err = r.flag("events"); err != nil {
		return query, err
	}
	if query.since, err = r.since(); err == nil && !query.wanted && !query.since.IsZero() {
		err = orchestrators.Invalid("since selects events: add events=1")
	}
	return query, err
}

// events returns nil if none were asked for.
func (a *API) events(ctx context.Context, id spec.ID, query eventQuery) ([]report.Event, error) {
	if !query.wanted {
		return nil, nil
	}
	all, err := a.config.Control.Events(ctx, id)
	selected := []report.Event{}
	for _, e := range all {
		if !e.At.Before(query.since) {
			selected = append(selected, e)
		}
	}
	return selected, err
}

func (r *request) since() (time.Time, error) {
	text := r.query("since")
	if text == "" {
		return time.Time{}, nil
	}
	// The + of a time zone arrives as a space unless it was escaped.
	since, err := time.Parse(time.RFC3339, strings.ToUpper(strings.ReplaceAll(text, " ", "+")))
	if err != nil {
		return since, orchestrators.Invalid("since: %.80q is not a time like 2026-01-31T09:00:00Z", text)
	}
	return since, nil
}
