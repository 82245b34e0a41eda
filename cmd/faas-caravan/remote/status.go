package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const watchInterval = time.Second

// Status is `status`.
type Status struct {
	Name string `arg:"" optional:"" help:"A function, as NAME or NAME.NAMESPACE, to show with its replicas."`
	Connection
	AllNamespaces bool `short:"A" help:"List the functions of every namespace."`
	Watch         bool `short:"w" help:"Keep it up to date until interrupted."`
	JSON          bool `name:"json" help:"Print JSON. With --watch, one line for each change."`
}

// Help implements kong.HelpProvider.
func (*Status) Help() string {
	return "Examples:\n\n  faas-caravan status\n  faas-caravan status resize --watch"
}

// Run shows every function, or one with its replicas.
func (c *Status) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *Status) run(ctx context.Context, out *screen) error {
	if c.AllNamespaces && c.Name+c.Namespace != "" {
		return errors.New("--all-namespaces lists every function: leave out the name and --namespace")
	}
	gateway, id, err := c.connect(c.Name)
	if err != nil {
		return err
	}
	render := c.renderOne
	if c.Name == "" {
		render = c.renderList
	}
	if c.JSON {
		out.size = nil // so that it is neither wrapped nor redrawn
	}
	if !c.Watch {
		frame, err := render(ctx, gateway, id)
		out.finish(frame)
		return err
	}
	err = poll(ctx, watchInterval, out, func() (bool, error) {
		frame, err := render(ctx, gateway, id)
		if err == nil {
			out.show(frame)
		}
		return false, err
	})
	if ctx.Err() != nil {
		return nil // An interrupt is how a watch ends.
	}
	return err
}

func (c *Status) renderList(ctx context.Context, gateway *client, in spec.ID) (string, error) {
	namespaces := []string{in.Namespace}
	if c.AllNamespaces {
		var err error
		if namespaces, err = gateway.namespaces(ctx); err != nil {
			return "", err
		}
	}
	functions := []api.FunctionStatus{}
	for _, namespace := range namespaces {
		found, err := gateway.functions(ctx, namespace)
		if err != nil {
			return "", err
		}
		functions = append(functions, found...)
	}
	switch {
	case c.JSON:
		return printableJSON(functions, !c.Watch)
	case len(functions) > 0:
		text := functionTable(functions).String()
		for _, t := range []table{domainTable(functions), scheduleTable(functions), backlogTable(functions)} {
			if t != nil {
				text += "\n" + t.String()
			}
		}
		return text + queueProblem(ctx, gateway), nil
	case c.AllNamespaces:
		return "There are no functions.\n", nil
	}
	return fmt.Sprintf("There are no functions in %s.\n", in.Namespace), nil
}

func (c *Status) renderOne(ctx context.Context, gateway *client, id spec.ID) (string, error) {
	f, err := gateway.function(ctx, id, "replicas", "usage", "events")
	switch {
	case err != nil:
		return "", err
	case c.JSON:
		return printableJSON(f, !c.Watch)
	}
	text := summaryTable(f).String()
	if len(f.RecentCalls) > 0 {
		text += "\n" + callsTable(f).String()
	}
	if len(f.ReplicaDetails) > 0 {
		text += "\n" + replicaTable(f.ReplicaDetails).String() + usageText(f.ReplicaDetails)
	}
	if len(f.Events) > 0 {
		text += "\n" + latestEvents(f.Events).String()
	}
	return text + queueProblem(ctx, gateway), nil
}

// queueProblem keeps a queue that is away from looking empty. An older provider refuses the question.
func queueProblem(ctx context.Context, gateway *client) string {
	list, err := gateway.asyncCalls(ctx, url.Values{"limit": {"0"}})
	if err != nil || list.Queue.Problem == "" {
		return ""
	}
	var t table
	t.add("No async calls:", list.Queue.Problem)
	return "\n" + t.String()
}

func nameOf(f api.FunctionStatus) string {
	return spec.ID{Name: f.Name, Namespace: f.Namespace}.String()
}

func functionTable(functions []api.FunctionStatus) (t table) {
	t.add("NAME", "AVAILABLE", "REV", "ROLLOUT", "IN FLIGHT", "HELD", "ERRORS", "NOTE")
	for _, f := range functions {
		note := cmp.Or(f.Rollout.Reason, f.Reason)
		if note == "" && f.ProfileNote != "" {
			note = "its profile is out of date"
		}
		if note == "" && f.Replicas == 0 {
			note = "asleep"
		}
		t.add(nameOf(f), fmt.Sprintf("%d/%d", f.AvailableReplicas, f.Replicas), strconv.Itoa(f.Revision), string(stateOf(f)),
			strconv.Itoa(f.InFlight), strconv.Itoa(f.Held), recentErrors(f), note)
	}
	return t
}

// recentErrors is those of all revisions, out of their calls.
func recentErrors(f api.FunctionStatus) string {
	calls, failed := 0, 0
	for _, r := range f.RecentCalls {
		calls, failed = calls+r.Calls, failed+r.Errors
	}
	return fmt.Sprintf("%d/%d", failed, calls)
}

func summaryTable(f api.FunctionStatus) (t table) {
	t.add("Function:", nameOf(f))
	t.add("Image:", f.Image)
	t.add("Pinned to:", cmp.Or(shortDigest(f.PinnedImage), "nothing: "+f.ImageNote))
	t.add("Revision:", strconv.Itoa(f.Revision))
	switch state := stateOf(f); state {
	case report.Progressing:
		t.add("Rollout:", strings.TrimSuffix(progress(f)+"; "+timeLeft(f), "; "))
	case report.Failed:
		t.add("Rollout:", "failed: "+f.Rollout.Reason+"; "+serving(f))
	default:
		t.add("Rollout:", strings.TrimSuffix(string(state)+": "+f.Rollout.Verdict, ": "))
	}
	replicas := availability(f)
	if f.Reason != "" {
		replicas += ": " + f.Reason
	}
	t.add("Replicas:", replicas)
	t.add("Calls:", fmt.Sprintf("%d in flight, %d held, %d in all", f.InFlight, f.Held, f.InvocationCount))
	if f.Async != (report.Backlog{}) {
		t.add("Async:", describeBacklog(f.Async))
	}
	if f.ProfileNote != "" {
		t.add("Profile:", f.ProfileNote)
	}
	if f.RetryNote != "" {
		t.add("Ignored:", f.RetryNote)
	}
	if f.Schedule != nil {
		t.addSchedule(f.Schedule)
	}
	t.addDomains(f.Domains)
	return t
}

// shortDigest is the start of an image's digest, as Docker shows it. The whole would not fit a line.
func shortDigest(image string) string {
	_, digest, _ := strings.Cut(image, "@")
	return fmt.Sprintf("%.19s", digest)
}

func replicaTable(replicas []report.Replica) (t table) {
	t.add("REPLICA", "REV", "NODE", "AGE", "RESTARTS", "IN FLIGHT", "STATE")
	for _, r := range replicas {
		state := cmp.Or(r.Reason, "not available")
		if r.Available {
			state = "available"
		}
		// Both platforms take the start of an ID, and so does the instance parameter of /system/logs.
		t.add(fmt.Sprintf("%.12s", r.ID), strconv.Itoa(r.Revision), cmp.Or(r.Node, "-"), age(r.CreatedAt), strconv.Itoa(r.Restarts), strconv.Itoa(r.InFlight), state)
		if exit := r.LastExit; exit != nil {
			t.add("", "", "", "", "", "", "last exit "+relative(exit.At)+": "+exit.Reason)
		}
	}
	return t
}
