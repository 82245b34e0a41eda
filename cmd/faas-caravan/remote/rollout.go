package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// Rollout groups its commands. It has no Run, which kong would call after theirs.
type Rollout struct {
	Status  RolloutStatus  `cmd:"" help:"Wait for the rollout of a function or a stack file, and fail if it does."`
	History RolloutHistory `cmd:"" help:"List a function's revisions and what changed in each."`
	Undo    RolloutUndo    `cmd:"" help:"Return a function to an earlier revision."`
	Promote RolloutPromote `cmd:"" help:"End the canary step or the window that a rollout is in."`
	Abort   RolloutAbort   `cmd:"" help:"Give a rollout up, and go back to the revision that served."`
}

// Help implements kong.HelpProvider.
func (*Rollout) Help() string {
	return "Example:\n\n  faas-cli deploy && faas-caravan rollout status resize"
}

// Function is the argument and flags of a command about one function.
type Function struct {
	Name string `arg:"" help:"The function, as NAME or NAME.NAMESPACE."`
	Connection
}

func (f Function) connect() (*client, spec.ID, error) {
	if f.Name == "" {
		return nil, spec.ID{}, errors.New("the function's name is empty")
	}
	return f.Connection.connect(f.Name)
}

// stateOf does not take an earlier revision's outcome for the newest one's.
func stateOf(f api.FunctionStatus) report.RolloutState {
	if f.ObservedRevision < f.Revision {
		return report.Progressing
	}
	return f.Rollout.State
}

func progress(f api.FunctionStatus) string {
	if f.ObservedRevision < f.Revision {
		return "accepted"
	}
	if stage := f.Rollout.Stage; stage != nil && (stage.Manual || !stage.Until.IsZero()) {
		return fmt.Sprintf("%s (%d new of %d available)", f.Rollout.Reason, f.UpdatedReplicas, f.AvailableReplicas)
	}
	// At zero, one replica runs to prove the revision.
	text := fmt.Sprintf("%d of %d updated, %d available (%s)", f.UpdatedReplicas, max(f.Replicas, 1), f.AvailableReplicas, f.Rollout.Strategy)
	if reason := cmp.Or(f.Rollout.Reason, f.Reason); reason != "" {
		text += ": " + reason
	}
	return text
}

// callsTable sets the revisions' recent calls side by side.
func callsTable(f api.FunctionStatus) (t table) {
	t.add("REVISION", "RECENT CALLS", "ERRORS", "P99")
	for _, r := range f.RecentCalls {
		errorRate := fmt.Sprintf("%d (%.1f%%)", r.Errors, 100*float64(r.Errors)/float64(max(r.Calls, 1)))
		t.add(strconv.Itoa(r.Revision), strconv.Itoa(r.Calls), errorRate, fmt.Sprintf("%.1f ms", 1000*r.P99Seconds))
	}
	return t
}

// timeLeft says how long the rollout's stage goes on, if it has an end.
func timeLeft(f api.FunctionStatus) string {
	switch stage := f.Rollout.Stage; {
	case stage == nil || stage.Until.IsZero():
		return ""
	case time.Now().After(stage.Until):
		return "waiting for enough calls to tell"
	default:
		return time.Until(stage.Until).Round(time.Second).String() + " left"
	}
}

func availability(f api.FunctionStatus) string {
	if f.Replicas == 0 {
		return "asleep"
	}
	if f.AvailableReplicas > f.Replicas {
		return fmt.Sprintf("%d available, %d wanted", f.AvailableReplicas, f.Replicas)
	}
	return fmt.Sprintf("%d of %d available", f.AvailableReplicas, f.Replicas)
}

func serving(f api.FunctionStatus) string {
	if f.Rollout.ServingRevision == 0 {
		return "there is none to go back to, so it keeps trying"
	}
	return fmt.Sprintf("revision %d is serving", f.Rollout.ServingRevision)
}

// RolloutHistory is `rollout history`.
type RolloutHistory struct {
	Function
	JSON bool `name:"json" help:"Print JSON."`
}

// Help implements kong.HelpProvider.
func (*RolloutHistory) Help() string {
	return "Example:\n\n  faas-caravan rollout history resize"
}

// Run lists the revisions, oldest first.
func (c *RolloutHistory) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *RolloutHistory) run(ctx context.Context, out *screen) error {
	gateway, id, err := c.connect()
	if err != nil {
		return err
	}
	f, err := gateway.function(ctx, id, "history")
	if err != nil {
		return err
	}
	if c.JSON {
		return finishJSON(out, f.History)
	}
	out.finish(historyTable(f).String())
	return nil
}

func historyTable(f api.FunctionStatus) (t table) {
	t.add("REVISION", "AGE", "STATE", "CHANGES")
	for _, r := range f.History {
		state, notes := "replaced", r.Changes
		if len(notes) == 0 {
			notes = []string{"image: " + r.Image}
		}
		if r.UndoOf != 0 {
			notes = append([]string{fmt.Sprintf("undo to revision %d", r.UndoOf)}, notes...)
		}
		if r.Author != "" {
			notes = append(notes, "by "+r.Author)
		}
		switch {
		case r.Revision == f.Rollout.ServingRevision:
			state = "serving"
		case r.Failure != "":
			state, notes = "failed", append(notes, "failure: "+r.Failure)
		case r.Revision == f.Revision:
			state = string(stateOf(f))
		}
		t.add(strconv.Itoa(r.Revision), age(r.CreatedAt), state, notes[0])
		for _, note := range notes[1:] {
			t.add("", "", "", note)
		}
	}
	return t
}

// RolloutUndo is `rollout undo`.
type RolloutUndo struct {
	Function
	To int `placeholder:"N" help:"The revision, from rollout history. Default: the previous good one."`
}

// Help implements kong.HelpProvider.
func (*RolloutUndo) Help() string {
	return "The old spec and image are rolled out as a new revision, with today's secrets. It does not wait: rollout status does.\n\n" +
		"Example:\n\n  faas-caravan rollout undo resize --to 3"
}

// Run asks for the earlier revision.
func (c *RolloutUndo) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *RolloutUndo) run(ctx context.Context, out *screen) error {
	gateway, id, err := c.connect()
	if err != nil {
		return err
	}
	undone, err := changeRollout[api.Undone](ctx, gateway, id, api.RolloutAction{Undo: &api.Undo{To: c.To}})
	if err != nil {
		return err
	}
	out.finish(fmt.Sprintf("%s: returning to revision %d; wait for it with:\n  faas-caravan rollout status %[1]s\n", id, undone.Restored))
	return nil
}
