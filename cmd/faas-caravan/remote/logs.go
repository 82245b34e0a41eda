package remote

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

// Logs is `logs`.
type Logs struct {
	Function
	Revision   *int   `placeholder:"N" help:"Only this revision, from rollout history. One that was replaced has its last 4 KiB."`
	Replica    string `aliases:"instance" placeholder:"ID" help:"Only this replica. The start of its ID is enough."`
	Tail       *int   `aliases:"lines" placeholder:"N" help:"Only the last N lines."`
	Since      string `placeholder:"WHEN" help:"Only lines after a time, or of the last 30m, 12h or 2d."`
	Follow     bool   `short:"w" aliases:"watch" help:"Print new lines until interrupted."`
	Timestamps bool   `short:"t" help:"Put each line's time before it."`
	JSON       bool   `name:"json" help:"Print one line of JSON for each."`
}

// Help implements kong.HelpProvider.
func (*Logs) Help() string {
	return "Examples:\n\n  faas-caravan logs resize --follow\n  faas-caravan logs resize --revision 3"
}

// Run prints the lines of all replicas in the order of time, each after the start of its replica's ID.
func (c *Logs) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *Logs) run(ctx context.Context, out *screen) error {
	gateway, id, err := c.connect()
	if err != nil {
		return err
	}
	query, err := c.query()
	if err != nil {
		return err
	}
	// The gateway hides why the provider refused a stream, but not why it refused this.
	if _, err := gateway.function(ctx, id); err != nil {
		return err
	}
	query.Set("name", id.Name)
	query.Set("namespace", id.Namespace)
	stream, err := gateway.open(ctx, http.MethodGet, "logs", query, nil)
	if err != nil {
		return err
	}
	defer stream.Close()

	printed := 0
	for decoder := json.NewDecoder(stream); ; printed++ {
		var line api.LogLine
		switch err := decoder.Decode(&line); {
		case err != nil && c.Follow && ctx.Err() != nil:
			return nil // An interrupt is how following ends.
		case errors.Is(err, io.EOF) && c.Follow:
			return errors.New("the stream has ended: the function was deleted, the provider stopped, or the gateway's write_timeout is over")
		case errors.Is(err, io.EOF):
			if printed == 0 && !c.JSON {
				fmt.Fprintln(out.errOut, "There is no such output.")
			}
			return nil
		case err != nil:
			return fmt.Errorf("the stream broke off: %s", printable(err.Error()))
		case line.Error != "":
			return errors.New(printable(line.Error))
		}
		text, err := c.format(line)
		if err != nil {
			return err
		}
		out.finishVerbatim(text)
	}
}

func (c *Logs) query() (url.Values, error) {
	query := url.Values{"follow": {strconv.FormatBool(c.Follow)}}
	for name, number := range map[string]*int{"revision": c.Revision, "tail": c.Tail} {
		if number == nil {
			continue
		}
		if *number < 1 {
			return nil, fmt.Errorf("--%s must be 1 or more", name)
		}
		query.Set(name, strconv.Itoa(*number))
	}
	if replica := strings.ToLower(strings.TrimSpace(c.Replica)); replica != "" {
		query.Set("instance", replica)
	}
	since, err := parseSince(c.Since)
	if !since.IsZero() {
		query.Set("since", since.UTC().Format(time.RFC3339Nano))
	}
	return query, err
}

func (c *Logs) format(line api.LogLine) (string, error) {
	if c.JSON {
		return printableJSON(line, false)
	}
	text := fmt.Sprintf("%-8.8s  %s", line.Instance, outputLine(line.Text))
	if c.Timestamps {
		text = line.Timestamp.UTC().Format(time.RFC3339) + "  " + text
	}
	return printable(text) + "\n", nil
}
