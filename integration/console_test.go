//go:build integration

package integration

import (
	"bufio"
	"context"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestShippedFilesPublishTheConsole(t *testing.T) {
	t.Parallel()
	fn := cluster.Gateway.DeployReady(t, harness.Version("seen-in-the-console"))
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	session := "none"
	request := func(node *harness.Node, method, path string, form url.Values) *http.Request {
		r := must.Value(http.NewRequestWithContext(ctx, method, "http://"+node.Address+":8090"+path, strings.NewReader(form.Encode())))
		r.Header.Set("X-Caravan-Session", session)
		return r
	}
	// The login of one provider counts at another.
	other := cluster.Main
	if cluster.Standalone {
		other = cluster.Second
	}
	session = string(cluster.Gateway.Send(t, request(other, http.MethodPost, "/login", url.Values{"secret": {cluster.Password}})).Want(t, http.StatusOK).Body)
	cluster.Gateway.Send(t, request(cluster.Main, http.MethodPost, "/call", url.Values{"function": {fn.Name}, "method": {"GET"}})).
		Want(t, http.StatusOK, "200 OK", "seen-in-the-console")

	for path, phrases := range map[string][]string{
		"/live/?q=" + fn.Name:        {"/functions/" + fn.Name},
		"/live/functions/" + fn.Name: {"Revision 1", ">available<"},
		"/logs/" + fn.Name:           {`"text":`},
		"/live/cluster":              {"on " + cluster.Orchestrator, "serves this page", "it answers, and takes the credential"},
	} {
		reply, err := cluster.Gateway.HTTP.Do(request(cluster.Main, http.MethodGet, path, nil))
		must.OK(t, err)
		events, last := bufio.NewReader(reply.Body), ""
		for slices.ContainsFunc(phrases, func(phrase string) bool { return !strings.Contains(last, phrase) }) {
			line, err := events.ReadString('\n')
			if err != nil {
				t.Fatalf("%s answered %s and never showed %q (%v): %s", path, reply.Status, phrases, err, last)
			} else if strings.HasPrefix(line, "data: ") {
				last = line
			}
		}
		must.OK(t, reply.Body.Close())
	}
}
