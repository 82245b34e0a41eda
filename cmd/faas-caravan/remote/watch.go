package remote

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// unavailablePatience is how long a function that is rolled out may have no replica, as it has during a wake.
const unavailablePatience = 2 * time.Minute

// watch follows one revision of one function, whatever is deployed after it.
type watch struct {
	id spec.ID
	// revision, if zero, is set by the first look.
	revision int

	seen             bool
	createdAt        time.Time
	unavailableSince time.Time
}

// outcome is how a revision stands.
type outcome struct {
	state   report.RolloutState
	summary string
	// details are the lines under the summary.
	details []string
}

func outcomef(state report.RolloutState, format string, args ...any) outcome {
	return outcome{state: state, summary: fmt.Sprintf(format, args...)}
}

func (o outcome) text(id spec.ID) string {
	text := printable(fmt.Sprintf("%s: %s", id, o.summary))
	for _, line := range o.details {
		text += "\n  " + printable(line)
	}
	return text
}

func (w *watch) look(ctx context.Context, gateway *client) (outcome, error) {
	f, err := gateway.function(ctx, w.id)
	if err != nil {
		return outcome{}, err
	}
	if !w.seen {
		w.seen, w.createdAt, w.revision = true, f.CreatedAt, cmp.Or(w.revision, f.Revision)
		if w.revision > f.Revision {
			return outcomef(report.Failed, "there is no revision %d: the newest is %d", w.revision, f.Revision), nil
		}
	}
	// The history tells how an earlier revision ended, and what a failed one printed.
	if w.revision < f.Revision || w.judge(f).state == report.Failed {
		if f, err = gateway.function(ctx, w.id, "history"); err != nil {
			return outcome{}, err
		}
	}
	found := w.judge(f)
	found.details = w.details(f, found.state)
	return found, nil
}

// details gives the lines to print under a summary.
func (w *watch) details(f api.FunctionStatus, state report.RolloutState) (lines []string) {
	if entry, _ := w.entry(f); state == report.Failed && entry.LastOutput != "" {
		lines = append(lines, "last output:")
		for line := range strings.Lines(entry.LastOutput) {
			lines = append(lines, "  "+outputLine(line))
		}
	}
	switch {
	case w.revision != f.Revision:
	case state == report.Complete && f.Rollout.Verdict != "":
		lines = append(lines, f.Rollout.Verdict)
	case state == report.Progressing && f.Rollout.Stage != nil:
		if left := timeLeft(f); left != "" {
			lines = append(lines, left)
		}
		if len(f.RecentCalls) > 0 {
			lines = append(lines, strings.Split(strings.TrimSuffix(callsTable(f).String(), "\n"), "\n")...)
		}
	}
	return lines
}

func (w *watch) entry(f api.FunctionStatus) (api.Revision, bool) {
	i := slices.IndexFunc(f.History, func(r api.Revision) bool { return r.Revision == w.revision })
	if i < 0 {
		return api.Revision{}, false
	}
	return f.History[i], true
}

func (w *watch) judge(f api.FunctionStatus) outcome {
	if f.AvailableReplicas > 0 || f.Replicas == 0 {
		w.unavailableSince = time.Time{}
	}
	switch state := stateOf(f); {
	case !f.CreatedAt.Equal(w.createdAt):
		return outcomef(report.Failed, "it was deleted before revision %d was rolled out", w.revision)
	case w.revision > f.Revision:
		// This provider has yet to see what another has shown.
		return outcomef(report.Progressing, "revision %d: accepted", w.revision)
	case w.revision < f.Revision:
		return w.judgeEarlier(f)
	case state == report.Failed:
		return w.failed(f, f.Rollout.Reason)
	case state == report.Complete:
		return w.onceAvailable(f, fmt.Sprintf("revision %d is rolled out", w.revision))
	}
	return outcomef(report.Progressing, "revision %d: %s", w.revision, progress(f))
}

func (w *watch) judgeEarlier(f api.FunctionStatus) outcome {
	switch entry, kept := w.entry(f); {
	case !kept:
		return outcomef(report.Failed, "revision %d is no longer in the history, so how it ended is not known", w.revision)
	case entry.Failure != "":
		return w.failed(f, entry.Failure)
	case entry.Served:
		return w.onceAvailable(f, fmt.Sprintf("revision %d served, and revision %d has followed it", w.revision, f.Revision))
	}
	return outcomef(report.Failed, "revision %d was replaced by revision %d before it served", w.revision, w.revision+1)
}

func (w *watch) failed(f api.FunctionStatus, reason string) outcome {
	if w.revision < f.Revision && f.Rollout.ServingRevision == 0 {
		return outcomef(report.Failed, "revision %d failed: %s; none is serving", w.revision, reason)
	}
	return outcomef(report.Failed, "revision %d failed: %s; %s", w.revision, reason, serving(f))
}

// onceAvailable holds a success back while the function wants replicas and has none.
func (w *watch) onceAvailable(f api.FunctionStatus, success string) outcome {
	if f.AvailableReplicas > 0 || f.Replicas == 0 {
		return outcomef(report.Complete, "%s, %s", success, availability(f))
	}
	w.unavailableSince = cmp.Or(w.unavailableSince, time.Now())
	reason := cmp.Or(f.Reason, "starting")
	if time.Since(w.unavailableSince) < unavailablePatience {
		return outcomef(report.Progressing, "%s, but %s: %s", success, availability(f), reason)
	}
	return outcomef(report.Failed, "%s, but %s for %v: %s", success, availability(f), unavailablePatience, reason)
}
