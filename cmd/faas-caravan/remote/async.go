package remote

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strconv"
	"strings"

	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// Async groups its commands.
type Async struct {
	List   AsyncList   `cmd:"" help:"List the calls that are waiting, running or failed."`
	Show   AsyncShow   `cmd:"" help:"Show one call, with each attempt."`
	Retry  AsyncRetry  `cmd:"" help:"Queue failed calls again."`
	Cancel AsyncCancel `cmd:"" help:"End calls that are unfinished, or discard failed ones."`
}

// Help implements kong.HelpProvider.
func (*Async) Help() string { return "Example:\n\n  faas-caravan async list resize --state failed" }

// AsyncList is `async list`.
type AsyncList struct {
	Name string `arg:"" optional:"" help:"A function, as NAME or NAME.NAMESPACE. Without it or --namespace, every namespace is listed."`
	Connection
	State string `placeholder:"STATE" help:"Only waiting, running, retrying, callback, failed, done or cancelled calls."`
	Limit int    `default:"100" help:"The most calls to list, up to 1000."`
	Quiet bool   `short:"q" xor:"format" help:"Print only the calls' IDs."`
	JSON  bool   `name:"json" xor:"format" help:"Print JSON."`
}

// Help implements kong.HelpProvider.
func (*AsyncList) Help() string {
	return "Examples:\n\n  faas-caravan async list\n  faas-caravan async list resize --state done"
}

// Run lists the calls by function.
func (c *AsyncList) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *AsyncList) run(ctx context.Context, out *screen) error {
	gateway, id, err := c.connect(c.Name)
	if err != nil {
		return err
	}
	query := url.Values{"limit": {strconv.Itoa(c.Limit)}}
	if c.Name != "" {
		query.Set("function", id.Name)
	}
	if c.Name+c.Namespace != "" {
		query.Set("namespace", id.Namespace)
	}
	if state := strings.ToLower(strings.TrimSpace(c.State)); state != "" {
		query.Set("state", strings.Replace(state, "canceled", "cancelled", 1))
	}
	list, err := gateway.asyncCalls(ctx, query)
	switch {
	case err != nil:
		return err
	case list.Queue.Problem != "":
		return errors.New(printable(list.Queue.Problem))
	case c.JSON:
		return finishJSON(out, list)
	case c.Quiet:
		for _, call := range list.Calls {
			out.finishVerbatim(printable(call.ID) + "\n")
		}
	default:
		out.finish(describeCalls(list))
	}
	if list.More {
		fmt.Fprintln(out.errOut, "There are more: raise --limit, or name a function or a --state.")
	}
	return nil
}

// AsyncShow is `async show`.
type AsyncShow struct {
	ID string `arg:"" help:"The call's X-Call-Id."`
	Connection
	Content bool `help:"Also print its request and reply, which may hold secrets."`
	JSON    bool `name:"json" help:"Print JSON, with the bodies in base64."`
}

// Help implements kong.HelpProvider.
func (*AsyncShow) Help() string { return "Example:\n\n  faas-caravan async show CALL-ID --content" }

// Run shows the call.
func (c *AsyncShow) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *AsyncShow) run(ctx context.Context, out *screen) error {
	gateway, _, err := c.connect("")
	if err != nil {
		return err
	}
	id, err := parseCallID(c.ID)
	if err != nil {
		return err
	}
	call, err := gateway.asyncCall(ctx, id, c.Content)
	switch {
	case err != nil:
		return err
	case c.JSON:
		return finishJSON(out, call)
	}
	out.finishVerbatim(describeCall(call))
	return nil
}

// Calls is the arguments and flags of a command that changes calls.
type Calls struct {
	IDs []string `arg:"" name:"id" help:"Each call's X-Call-Id."`
	Connection
	JSON bool `name:"json" help:"Print JSON: each ID, with its error if there was one."`
}

// AsyncRetry is `async retry`.
type AsyncRetry struct{ Calls }

// Help implements kong.HelpProvider.
func (*AsyncRetry) Help() string {
	return "Each gets all its attempts again. If only its callback failed, only that is sent.\n\n" +
		"Example:\n\n  faas-caravan async list resize --state failed -q | xargs faas-caravan async retry"
}

// Run queues the calls.
func (c *AsyncRetry) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *AsyncRetry) run(ctx context.Context, out *screen) error {
	return c.change(ctx, out, "queued again", func(id string) api.AsyncChange { return api.AsyncChange{Retry: id} })
}

// AsyncCancel is `async cancel`.
type AsyncCancel struct{ Calls }

// Help implements kong.HelpProvider.
func (*AsyncCancel) Help() string { return "Example:\n\n  faas-caravan async cancel CALL-ID" }

// Run cancels the calls.
func (c *AsyncCancel) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *AsyncCancel) run(ctx context.Context, out *screen) error {
	return c.change(ctx, out, "cancelled", func(id string) api.AsyncChange { return api.AsyncChange{Cancel: id} })
}

// change goes on past a call that is refused, but not past an outage.
func (c Calls) change(ctx context.Context, out *screen, done string, change func(id string) api.AsyncChange) error {
	gateway, _, err := c.connect("")
	if err != nil {
		return err
	}
	type outcome struct {
		ID    string `json:"id"`
		Error string `json:"error,omitempty"`
	}
	var outcomes []outcome
	var failures []error
	for _, typed := range c.IDs {
		id, err := parseCallID(typed)
		if err == nil {
			err = gateway.changeCall(ctx, change(id))
		}
		result := outcome{ID: id}
		if err != nil {
			result.Error, failures = err.Error(), append(failures, fmt.Errorf("%s: %w", printable(id), err))
		} else if !c.JSON {
			out.finish(fmt.Sprintf("%s: %s\n", printable(id), done))
		}
		outcomes = append(outcomes, result)
		if _, stop := errors.AsType[outage](err); stop {
			break
		}
	}
	if left := len(c.IDs) - len(outcomes); left > 0 {
		failures = append(failures, fmt.Errorf("%d more were not tried", left))
	}
	if c.JSON {
		failures = append(failures, finishJSON(out, outcomes))
	}
	return errors.Join(failures...)
}

func parseCallID(typed string) (string, error) {
	id := strings.TrimSpace(typed)
	if id == "" {
		return "", errors.New("the call's ID is empty")
	}
	return id, nil
}
