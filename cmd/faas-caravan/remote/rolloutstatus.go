package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const rolloutInterval = 200 * time.Millisecond

// RolloutStatus is `rollout status`.
type RolloutStatus struct {
	Name string `arg:"" optional:"" help:"The function, as NAME or NAME.NAMESPACE. Default: every function of the stack file."`
	Connection
	Revision *int   `placeholder:"N" help:"The revision to judge. Default: the newest when the command starts."`
	Timeout  string `placeholder:"DURATION" help:"Fail after this long, such as 90s or 5m. Default: wait until the rollout ends."`
}

// Help implements kong.HelpProvider.
func (*RolloutStatus) Help() string {
	return "Exits 0 once the revision is rolled out. If it fails, or a later deploy replaces it before it has served, " +
		"prints why with its last output and exits 1.\n\n" +
		"Examples:\n\n  faas-cli deploy && faas-caravan rollout status --timeout 5m\n  faas-caravan rollout status resize --revision 3"
}

// Run waits for one revision of each function.
func (c *RolloutStatus) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *RolloutStatus) run(ctx context.Context, out *screen) error {
	gateway, named, err := c.connect(c.Name)
	if err != nil {
		return err
	}
	watches, err := c.watches(named)
	if err != nil {
		return err
	}
	timeout, err := spec.ParseDuration(cmp.Or(c.Timeout, "0"))
	if err != nil {
		return fmt.Errorf("--timeout: %w", err)
	}
	timedOut := fmt.Errorf("the rollout has not ended after %v; it goes on", timeout)
	if timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeoutCause(ctx, timeout, timedOut)
		defer cancel()
	}

	w := waiter{gateway: gateway, out: out, pending: watches}
	err = poll(ctx, rolloutInterval, out, func() (bool, error) { return w.step(ctx) })
	if !errors.Is(err, timedOut) {
		return errors.Join(append(w.failures, err)...)
	}
	for _, watch := range w.pending {
		w.fail(fmt.Errorf("%s: %w", watch.id, timedOut))
	}
	return errors.Join(w.failures...)
}

func (c *RolloutStatus) watches(named spec.ID) ([]*watch, error) {
	switch {
	case c.Revision != nil && c.Name == "":
		return nil, errors.New("--revision is for one function: name it")
	case c.Revision != nil && *c.Revision < 1:
		return nil, errors.New("--revision must be 1 or more")
	case c.Revision != nil:
		return []*watch{{id: named, revision: *c.Revision}}, nil
	case c.Name != "":
		return []*watch{{id: named}}, nil
	}
	ids, err := c.functionsInStack()
	if err == nil && len(ids) == 0 {
		err = errors.New("name a function, or give a stack file that has some with --yaml")
	}
	var watches []*watch
	for _, id := range ids {
		watches = append(watches, &watch{id: id})
	}
	return watches, err
}

// waiter follows rollouts until each has ended.
type waiter struct {
	gateway  *client
	out      *screen
	pending  []*watch
	failures []error
}

// step looks once at each rollout that has not ended. It fails only on an outage.
func (w *waiter) step(ctx context.Context) (done bool, err error) {
	var frame, summaries strings.Builder
	for _, watch := range slices.Clone(w.pending) {
		found, err := watch.look(ctx, w.gateway)
		_, isOutage := errors.AsType[outage](err)
		switch {
		case isOutage:
			return false, err
		case err != nil:
			w.fail(err)
		case found.state == report.Failed:
			w.fail(errors.New(found.text(watch.id)))
		case found.state == report.Complete:
			w.out.finish(found.text(watch.id) + "\n")
		default:
			frame.WriteString(found.text(watch.id) + "\n")
			summaries.WriteString(found.summary + "\n")
			continue
		}
		i := slices.Index(w.pending, watch)
		w.pending = slices.Delete(w.pending, i, i+1)
	}
	w.out.showLive(frame.String(), summaries.String())
	return len(w.pending) == 0, nil
}

// fail says only once what every function runs into, such as a missing login.
func (w *waiter) fail(failure error) {
	if !slices.ContainsFunc(w.failures, func(known error) bool { return known.Error() == failure.Error() }) {
		w.failures = append(w.failures, failure)
	}
}
