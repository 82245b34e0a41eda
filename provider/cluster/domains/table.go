package domains

import (
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Route sends a path, and all beneath it, to a function.
type Route struct {
	Path     string
	Function spec.ID
}

// Host is a host that has been granted to a function. Nothing in it may be changed.
type Host struct {
	// Routes has the longest path first. It is empty while the host waits for a rollout.
	Routes []Route
	// GrantedAt is when a function was last deployed with the host.
	GrantedAt time.Time
}

// table never changes once it is built.
type table struct {
	hosts  map[string]Host
	status map[spec.ID][]report.Domain
	// records lets the earlier copy of a damaged one stay in force.
	records map[string]*record.Domain
}

// Hosts returns them all by name. The map must not be changed.
func (d *Domains) Hosts() map[string]Host { return d.table.Load().hosts }

// Status describes a function's domains, without their certificates. It is never behind the function's own status.
func (d *Domains) Status(id spec.ID) []report.Domain {
	d.Sync()
	return slices.Clone(d.table.Load().status[id])
}

func (d *Domains) build() *table {
	t := &table{hosts: map[string]Host{}, status: map[spec.ID][]report.Domain{}, records: map[string]*record.Domain{}}
	for _, declared := range d.declared {
		if declared.invalid != "" {
			t.status[declared.id] = []report.Domain{{Name: spec.DomainsKey, Reason: declared.invalid}}
		}
		for _, domain := range declared.current {
			e := d.store.Domains.Cached(record.DomainName(domain.Host))
			if e.Err != nil {
				e.Value = d.table.Load().records[domain.Host]
			}
			t.records[domain.Host] = e.Value
			status := report.Domain{Name: domain.String(), Host: domain.Host}
			switch {
			case granted(e.Value, declared.id, domain):
				if status.Served = slices.Contains(declared.inForce, domain); !status.Served {
					status.Reason = "it waits for its revision's rollout to complete"
				}
				host := Host{Routes: t.hosts[domain.Host].Routes, GrantedAt: e.Value.GrantedAt}
				if status.Served {
					host.Routes = append(host.Routes, Route{Path: domain.Path, Function: declared.id})
				}
				t.hosts[domain.Host] = host
			case e.Err != nil:
				status.Host, status.Reason = "", e.Err.Error()
			default:
				status.Host, status.Reason = "", "no deploy has claimed it: deploy the function again"
			}
			t.status[declared.id] = append(t.status[declared.id], status)
		}
	}
	for _, host := range t.hosts {
		slices.SortFunc(host.Routes, func(a, b Route) int { return len(b.Path) - len(a.Path) })
	}
	return t
}

func granted(host *record.Domain, id spec.ID, domain spec.Domain) bool {
	return host != nil && host.Namespace == id.Namespace && slices.ContainsFunc(host.Claims, func(c record.Claim) bool {
		return c.Granted() && c.Function == id.Name && c.Path == domain.Path
	})
}
