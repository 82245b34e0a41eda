//go:build integration

package integration

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// shippedQueries returns each query of the dashboard and the alert rules, by its panel's or alert's name.
func shippedQueries(t *testing.T) map[string]string {
	type query struct{ Alert, RefID, Expr string }
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []query
		}
	}
	var alerts struct{ Groups []struct{ Rules []query } }
	dashboardFile, dashboardErr := os.ReadFile("../deploy/monitoring/dashboard.json")
	alertsFile, alertsErr := os.ReadFile("../deploy/monitoring/alerts.yml")
	must.OK(t, errors.Join(dashboardErr, alertsErr, json.Unmarshal(dashboardFile, &dashboard), yaml.Unmarshal(alertsFile, &alerts)))

	queries := map[string]string{}
	variables := strings.NewReplacer("$namespace", ".*", "$function", ".*", "$__rate_interval", "1m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries[panel.Title+" "+target.RefID] = variables.Replace(target.Expr)
		}
	}
	for _, rule := range alerts.Groups[0].Rules {
		queries[rule.Alert] = rule.Expr
	}
	return queries
}

func TestEveryShippedQueryFindsItsData(t *testing.T) {
	t.Parallel()
	serving := cluster.Gateway.Deploy(t, harness.Replicas(1), harness.Env("max_inflight", "1"), harness.Limits("64Mi", "500m"), harness.Abrupt)
	serving.StartLoad(t, harness.LoadOptions{Route: "/sleep?for=200ms"})
	serving.StartLoad(t, harness.LoadOptions{Route: "/echo?status=500", Callers: 1})
	// This one never starts, so its first run waits and its next is overdue.
	cluster.Gateway.Deploy(t, harness.Constraints("zone=nowhere"), onSchedule("@every 1s"))
	cluster.Gateway.Deploy(t, harness.Abrupt, harness.Annotation("com.openfaas.retry.attempts", "1")).Submit(t, "/echo?status=503", "", "")

	series := func(query string) int {
		answer, err := cluster.Gateway.Fetch(t, cluster.PrometheusURL+"/api/v1/query?query="+url.QueryEscape(query))
		must.OK(t, err)
		return len(harness.Decode[struct {
			Data struct{ Result []json.RawMessage }
		}](t, answer.Want(t, http.StatusOK)).Data.Result)
	}
	// These must be quiet, so it is their opposites that find data. The last two would take too long to fire.
	rewrites := map[string]func(string) string{
		"ProviderDown":        func(query string) string { return "absent(" + query + ")" },
		"OrchestratorFailing": strings.NewReplacer(">", "<=").Replace,
		"QueueDown":           strings.NewReplacer("==", "!=").Replace,
		"QueueNearlyFull":     strings.NewReplacer(">", "<=").Replace,
		"AsyncCallsOld":       strings.NewReplacer("> 1800", "> 1").Replace,
		"ScheduleOverdue":     strings.NewReplacer("> 600", "> 1").Replace,
		// There is no TLS here. domains_test.go checks their metrics.
		"CertificateFailing":  func(query string) string { return "absent(" + query + ")" },
		"CertificateExpiring": func(query string) string { return "absent(" + query + ")" },
	}
	for name, query := range shippedQueries(t) {
		if rewrite := rewrites[name]; rewrite != nil {
			query = rewrite(query)
		}
		harness.Eventually(t, harness.Patience, "data for "+name, func() error {
			if series(query) == 0 {
				return errors.New("there is none for " + query)
			}
			return nil
		})
	}
}
