//go:build integration

package integration

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/openfaas/faas-provider/logs"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// waitForLine returns the logs once the text is in them, since a platform stores output a moment late.
func waitForLine(t *testing.T, fn *harness.Function, text string) (messages []logs.Message) {
	t.Helper()
	harness.Eventually(t, harness.Patience, "the line "+text, func() error {
		messages = fn.Logs(t, "")
		if !slices.Contains(texts(messages), text) {
			return fmt.Errorf("the logs are %.60q", texts(messages))
		}
		return nil
	})
	return messages
}

func texts(messages []logs.Message) (all []string) {
	for _, message := range messages {
		all = append(all, message.Text)
	}
	return all
}

func TestLogsAreMergedAndSelected(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(2), harness.Abrupt)
	// Two idle replicas take turns.
	fn.Print(t, "early-1\n")
	fn.Print(t, "early-2\n")
	waitForLine(t, fn, "early-1")
	waitForLine(t, fn, "early-2")
	since := time.Now().Truncate(time.Second).Add(2 * time.Second)
	time.Sleep(time.Until(since) + 50*time.Millisecond)
	fn.Print(t, "late\n")
	all := waitForLine(t, fn, "late")

	instances := map[string]bool{}
	for _, message := range all {
		instances[message.Instance] = true
		if message.Name != fn.Name || message.Namespace != fn.Namespace || message.Timestamp.IsZero() {
			t.Errorf("a line reads %+v", message)
		}
	}
	if len(instances) != 2 {
		t.Errorf("the lines come from %v, want two replicas", instances)
	}
	if got := texts(fn.Logs(t, "&tail=1")); !slices.Equal(got, []string{"late"}) {
		t.Errorf("tail=1 gives %q", got)
	}
	// Nomad keeps a time only for each file, so the earlier line of the replica that printed again may show.
	if got := texts(fn.Logs(t, "&since="+url.QueryEscape(since.Format(time.RFC3339)))); !slices.Contains(got, "late") || len(got) > 2 {
		t.Errorf("since gives %q", got)
	}
	one := fn.Logs(t, "&instance="+all[0].Instance)
	if len(one) == 0 || slices.ContainsFunc(one, func(m logs.Message) bool { return m.Instance != all[0].Instance }) {
		t.Errorf("instance=%s gives %+v", all[0].Instance, one)
	}
}

func TestFollowGoesThroughARollout(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	response, err := fn.Client.HTTP.Do(fn.Client.NewRequest(t, http.MethodGet, fn.LogsPath("&follow=true"), nil))
	must.OK(t, err)
	defer response.Body.Close()
	lines := json.NewDecoder(response.Body)
	for _, version := range []string{"before", "after"} {
		fn.Update(t, harness.Version(version))
		fn.WaitSettled(t)
		fn.Print(t, version+"\n")
		for message := (logs.Message{}); message.Text != version; {
			must.OK(t, lines.Decode(&message))
		}
	}
}

func TestOddLinesDoNoHarm(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Replicas(1), harness.Abrupt)
	load := fn.StartLoad(t, harness.LoadOptions{})
	fn.Print(t, "\n"+strings.Repeat("#", 1<<20)+"\n\x00\xff\x1b[2J\nlast whole line\nunterminated")
	all := texts(waitForLine(t, fn, "last whole line"))
	if huge := strings.Count(strings.Join(all, ""), "#"); huge != 1<<20 || !slices.Contains(all, "") || !slices.Contains(all, "\x00\ufffd\x1b[2J") {
		t.Errorf("got %d bytes of the huge line in %.20q", huge, all)
	}
	load.Stop().WantNoFailure(t)
}
