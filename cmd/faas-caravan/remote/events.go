package remote

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// storedWithin is longer than a busy provider takes to store an event. A follower asks only for those since then.
const storedWithin = 15 * time.Minute

// Events is `events`.
type Events struct {
	Name string `arg:"" optional:"" help:"A function, as NAME or NAME.NAMESPACE. Default: every function of the namespace."`
	Connection
	AllNamespaces bool   `short:"A" help:"Show the functions of every namespace."`
	Since         string `placeholder:"WHEN" help:"Only those after a time, or in the last 30m, 12h or 2d."`
	Follow        bool   `short:"w" aliases:"watch" help:"Print new events until interrupted."`
	JSON          bool   `name:"json" help:"Print one line of JSON for each."`
}

// Help implements kong.HelpProvider.
func (*Events) Help() string {
	return "Examples:\n\n  faas-caravan events --since 12h\n  faas-caravan events resize --follow"
}

// functionEvent is an event with the function that it is of.
type functionEvent struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	report.Event
}

// eventKey tells an event from those of an earlier function with the same name.
type eventKey struct {
	function  spec.ID
	createdAt int64
	id        int
}

// Run prints the events, oldest first.
func (c *Events) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *Events) run(ctx context.Context, out *screen) error {
	if c.AllNamespaces && c.Name+c.Namespace != "" {
		return errors.New("--all-namespaces shows every function: leave out the name and --namespace")
	}
	gateway, id, err := c.connect(c.Name)
	if err != nil {
		return err
	}
	since, err := parseSince(c.Since)
	if err != nil {
		return err
	}
	printed := map[eventKey]int{}
	step := func() error {
		functions, err := c.read(ctx, gateway, id, since)
		if err != nil {
			return err
		}
		first := len(printed) == 0
		fresh := unprinted(functions, printed)
		if n := len(fresh); n > 0 && fresh[n-1].At.Add(-storedWithin).After(since) && fresh[n-1].At.Before(time.Now()) {
			since = fresh[n-1].At.Add(-storedWithin)
		}
		return c.print(out, fresh, first)
	}
	if !c.Follow {
		return step()
	}
	err = poll(ctx, watchInterval, out, func() (bool, error) { return false, step() })
	if ctx.Err() != nil {
		return nil // An interrupt is how following ends.
	}
	return err
}

func (c *Events) read(ctx context.Context, gateway *client, id spec.ID, since time.Time) (functions []api.FunctionStatus, err error) {
	query := url.Values{"events": {"1"}, "namespace": {id.Namespace}}
	if !since.IsZero() {
		query.Set("since", since.UTC().Format(time.RFC3339Nano))
	}
	if c.Name != "" {
		f, err := call[api.FunctionStatus](ctx, gateway, http.MethodGet, "function/"+id.Name, query, nil)
		if err == nil && f.Events == nil {
			err = gateway.stranger()
		}
		return []api.FunctionStatus{f}, err
	}
	namespaces := []string{id.Namespace}
	if c.AllNamespaces {
		if namespaces, err = gateway.namespaces(ctx); err != nil {
			return nil, err
		}
	}
	for _, namespace := range namespaces {
		query.Set("namespace", namespace)
		found, err := call[[]api.FunctionStatus](ctx, gateway, http.MethodGet, "function/"+api.EveryFunction, query, nil)
		if err != nil {
			return nil, err
		}
		functions = append(functions, found...)
	}
	return functions, nil
}

// unprinted returns the events that are new or have been repeated, oldest first, and notes their counts in printed.
func unprinted(functions []api.FunctionStatus, printed map[eventKey]int) (fresh []functionEvent) {
	for _, f := range functions {
		for _, e := range f.Events {
			if key := (eventKey{spec.ID{Name: f.Name, Namespace: f.Namespace}, f.CreatedAt.UnixNano(), e.ID}); e.Count > printed[key] {
				printed[key], fresh = e.Count, append(fresh, functionEvent{f.Name, f.Namespace, e})
			}
		}
	}
	slices.SortStableFunc(fresh, func(a, b functionEvent) int { return a.At.Compare(b.At) })
	return fresh
}

func (c *Events) print(out *screen, events []functionEvent, first bool) error {
	var t table
	for _, e := range events {
		if c.JSON {
			line, err := printableJSON(e, false)
			if err != nil {
				return err
			}
			out.finishVerbatim(line)
			continue
		}
		subject := ""
		if c.Name == "" {
			subject = spec.ID{Name: e.Name, Namespace: e.Namespace}.String() + ": "
		}
		t.addEvent(subject, e.Event)
		for line := range strings.Lines(e.Output) {
			t.add("", "", "| "+outputLine(line))
		}
	}
	switch {
	case len(t) == 0 && !c.JSON && !c.Follow:
		out.finish("There are no events.\n")
	case first:
		out.finish(t.under(eventHeading...).String())
	default:
		out.finish(t.String())
	}
	return nil
}

// eventTime is the layout of an event's time, which is in UTC.
const (
	eventDay  = "Jan 02 "
	eventTime = eventDay + time.TimeOnly
)

var eventHeading = []string{"TIME (UTC)", "REV", "EVENT"}

func (t *table) addEvent(subject string, e report.Event) {
	text := subject + e.Message
	if e.Author != "" {
		text += " by " + e.Author
	}
	if e.Count > 1 {
		// The row has the day already.
		first := strings.TrimPrefix(e.FirstAt.UTC().Format(eventTime), e.At.UTC().Format(eventDay))
		text += fmt.Sprintf(" (%d times since %s)", e.Count, first)
	}
	if e.Detail != "" {
		text += "; " + e.Detail
	}
	if e.Replica != "" {
		text += strings.TrimSuffix(fmt.Sprintf("; %.12s on %s", e.Replica, e.Node), " on ")
	}
	// The revision is as wide as its heading, so that the lines of a follower align.
	t.add(e.At.UTC().Format(eventTime), fmt.Sprintf("%-3d", e.Revision), text)
}

// latestEvents is the foot of a function's status.
func latestEvents(events []report.Event) (t table) {
	const shown = 5
	for _, e := range events[max(0, len(events)-shown):] {
		t.addEvent("", e)
	}
	return t.under(eventHeading...)
}

// outputLine prepares a line that a function printed for printable, which would spell a tab out.
func outputLine(line string) string {
	return strings.ReplaceAll(strings.TrimRight(line, "\r\n"), "\t", "    ")
}

// parseSince reads a time, which is in UTC unless it says otherwise, or how long ago that was. Empty gives the zero time.
func parseSince(typed string) (time.Time, error) {
	text := strings.TrimSpace(typed)
	if text == "" {
		return time.Time{}, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.Parse(layout, strings.ToUpper(strings.Replace(text, " ", "T", 1))); err == nil {
			return at, nil
		}
	}
	ago, err := spec.ParseDuration(strings.TrimSuffix(strings.ToLower(text), " ago"))
	if err != nil {
		return time.Time{}, fmt.Errorf("--since: %.80q is neither a time like 2026-01-31T09:00:00Z nor a duration like 12h", typed)
	}
	return time.Now().Add(-ago), nil
}
