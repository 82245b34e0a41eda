package console

import (
	"cmp"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const maxDomains = 100

type clusterView struct {
	Orchestrator, Release string
	Queue                 report.Queue
	Domains               []domainRow
	// MoreDomains counts those that are left out.
	MoreDomains int
	// These name addresses and nodes, so only the administrator has them.
	Providers []peers.Provider
	Doctor    *checkup
}

func (clusterView) template() string { return "cluster.html" }

type domainRow struct {
	report.Domain
	Function spec.ID
}

// due is when the domain needs attention: at once if it has a problem, and otherwise when its certificate expires.
func (d domainRow) due() time.Time {
	switch {
	case !d.Served, d.Certificate != nil && d.Certificate.Error != "":
		return time.Time{}
	case d.Certificate == nil:
		return time.Unix(1<<40, 0)
	}
	return d.Certificate.Expires
}

func (c *Console) clusterPage(v visitor, _ address) (view, error) {
	functions, err := v.api.Functions()
	if err != nil {
		return nil, err
	}
	list, err := v.api.AsyncCalls("", "", 0)
	if err != nil {
		return nil, err
	}
	page := clusterView{Orchestrator: c.config.Orchestrator, Release: c.config.Release, Queue: list.Queue}
	for _, f := range functions {
		for _, domain := range f.Domains {
			page.Domains = append(page.Domains, domainRow{domain, f.ID})
		}
	}
	slices.SortFunc(page.Domains, func(a, b domainRow) int {
		return cmp.Or(a.due().Compare(b.due()), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Function.Name, b.Function.Name))
	})
	page.MoreDomains = max(0, len(page.Domains)-maxDomains)
	page.Domains = page.Domains[:len(page.Domains)-page.MoreDomains]
	if v.CheckRole(token.Admin) == nil {
		page.Providers, page.Doctor = c.config.Peers.Providers(), new(c.doctor.report(checkupLife))
	}
	return page, nil
}
