package console

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/console/history"
)

const (
	pageSize    = 50
	sparkPoints = 30
)

type functionsView struct {
	Search, Namespace string
	Namespaces        []string
	// These count all that the visitor may see, whatever the search.
	Total, Failing, Awake, Asleep int
	Groups                        []functionGroup
	Pager                         pager
	Span                          span
	MayDeploy                     bool
}

func (functionsView) template() string { return "functions.html" }

// functionGroup is a namespace, or with none the functions that need attention.
type functionGroup struct {
	Namespace string
	Rows      []functionRow
}

type functionRow struct {
	*report.Function
	condition
	Spark spark
}

func (r functionRow) Backlogged() bool { return r.Async.Waiting+r.Async.Running+r.Async.Failed > 0 }

func (r functionRow) group() string {
	if r.State.Failing() {
		return ""
	}
	return r.ID.Namespace
}

func compareRows(a, b functionRow) int {
	if a.State != b.State && (a.State.Failing() || b.State.Failing()) {
		return cmp.Compare(a.State, b.State)
	}
	if a.ID.Namespace != b.ID.Namespace {
		return strings.Compare(a.ID.Namespace, b.ID.Namespace)
	}
	return strings.Compare(a.ID.Name, b.ID.Name)
}

func (c *Console) functionsPage(v visitor, at address) (view, error) {
	if v.Role == token.Invoke {
		return callForm{}, nil
	}
	functions, err := v.api.Functions()
	if err != nil {
		return nil, err
	}
	page := functionsView{Search: at.query.Get("q"), Namespace: at.query.Get("namespace"), Total: len(functions), MayDeploy: v.CheckRole(token.Deploy) == nil}
	if page.Namespaces, err = v.api.Namespaces(); err != nil {
		return nil, err
	}
	rows := page.selectRows(functions)
	slices.SortFunc(rows, compareRows)
	page.Pager = newPager(at.query, len(rows))
	rows = rows[page.Pager.skipped:page.Pager.Last]
	page.Span = c.drawSparks(rows)
	for _, row := range rows {
		if len(page.Groups) == 0 || page.Groups[len(page.Groups)-1].Namespace != row.group() {
			page.Groups = append(page.Groups, functionGroup{Namespace: row.group()})
		}
		group := &page.Groups[len(page.Groups)-1]
		group.Rows = append(group.Rows, row)
	}
	return page, nil
}

// selectRows counts all functions, and returns those whose name, namespace or state holds each word of the search.
func (page *functionsView) selectRows(functions []report.Function) []functionRow {
	words := strings.Fields(strings.ToLower(page.Search))
	rows := make([]functionRow, 0, len(functions))
	for i := range functions {
		f := &functions[i]
		row := functionRow{Function: f, condition: conditionOf(f.Replicas, f.AvailableReplicas, &f.Progress)}
		if row.State.Failing() {
			page.Failing++
		}
		if f.Replicas == 0 {
			page.Asleep++
		} else {
			page.Awake++
		}
		lacks := func(word string) bool {
			return !strings.Contains(f.ID.Name+"."+f.ID.Namespace, word) && !slices.Contains(strings.Fields(row.State.String()), word)
		}
		if (page.Namespace == "" || page.Namespace == f.ID.Namespace) && !slices.ContainsFunc(words, lacks) {
			rows = append(rows, row)
		}
	}
	return rows
}

func (c *Console) drawSparks(rows []functionRow) span {
	if len(rows) == 0 {
		return span{}
	}
	functions, oldest := make([]history.Function, len(rows)), time.Duration(0)
	for i, row := range rows {
		functions[i], oldest = history.Function{ID: row.ID, Since: row.CreatedAt}, max(oldest, time.Since(row.CreatedAt))
	}
	window := windowFor(oldest)
	series := c.config.History.Read(context.Background(), window, sparkPoints, functions...)
	for i, timeline := range series.Functions {
		rows[i].Spark = newSpark(timeline)
	}
	return span{window, series.Providers, series.Missing}
}

// pager is one page of a list. Its links are empty where there is none.
type pager struct {
	skipped        int
	Last, Total    int
	Previous, Next string
}

func (p pager) First() int { return p.skipped + 1 }

func newPager(query url.Values, total int) pager {
	number, _ := strconv.Atoi(query.Get("page"))
	number = max(1, min(number, (total+pageSize-1)/pageSize))
	link := func(number int) string {
		other := url.Values{}
		maps.Copy(other, query)
		other.Set("page", strconv.Itoa(number))
		return "/?" + other.Encode()
	}
	p := pager{skipped: (number - 1) * pageSize, Last: min(number*pageSize, total), Total: total}
	if number > 1 {
		p.Previous = link(number - 1)
	}
	if p.Last < total {
		p.Next = link(number + 1)
	}
	return p
}
