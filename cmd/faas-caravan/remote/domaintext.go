package remote

import (
	"strings"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

func domainTable(functions []api.FunctionStatus) (t table) {
	for _, f := range functions {
		for _, domain := range f.Domains {
			t.add(domain.Name, nameOf(f), describeDomain(domain))
		}
	}
	return t.under("DOMAIN", "FUNCTION", "STATE")
}

func (t *table) addDomains(domains []report.Domain) {
	for _, domain := range domains {
		t.add("Domain:", domain.Name+": "+describeDomain(domain))
	}
}

func describeDomain(domain report.Domain) string {
	var parts []string
	if !domain.Served {
		parts = append(parts, "not served: "+domain.Reason)
	}
	switch c := domain.Certificate; {
	case c == nil && domain.Served:
		parts = append(parts, "served without TLS")
	case c == nil:
	case !c.Expires.IsZero():
		parts = append(parts, strings.TrimSuffix("certificate until "+moment(c.Expires)+": "+c.Error, ": "))
	case c.Error != "":
		parts = append(parts, "no certificate: "+c.Error)
	default:
		parts = append(parts, "obtaining a certificate")
	}
	return strings.Join(parts, "; ")
}
