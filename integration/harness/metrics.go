package harness

import (
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Metric sums the provider's series of that name that have all the labels, each
// written as it is exposed: code="200". It also reports whether there is any.
func (c *Client) Metric(t T, name string, labels ...string) (sum float64, found bool) {
	t.Helper()
	answer, err := c.Fetch(t, c.MetricsURL+"/metrics")
	must.OK(t, err)
	for line := range strings.Lines(string(answer.Want(t, http.StatusOK).Body)) {
		series, text, _ := strings.Cut(strings.TrimSpace(line), " ")
		lacks := func(label string) bool { return !strings.Contains(series, label) }
		if family, _, _ := strings.Cut(series, "{"); family == name && !slices.ContainsFunc(labels, lacks) {
			value, err := strconv.ParseFloat(text, 64)
			must.OK(t, err)
			sum, found = sum+value, true
		}
	}
	return sum, found
}

// MustMetric is Metric for one that has to exist.
func (c *Client) MustMetric(t T, name string, labels ...string) float64 {
	t.Helper()
	sum, found := c.Metric(t, name, labels...)
	if !found {
		t.Fatalf("there is no series %s%s", name, labels)
	}
	return sum
}

// MetricLabel selects the function's series.
func (f *Function) MetricLabel() string { return `function="` + f.Name + `"` }
