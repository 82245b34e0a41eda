package domains

import (
	"slices"

	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// declaration is the domains that a function's record asks for. It is the zero value if there are none.
type declaration struct {
	id spec.ID
	// inForce are those of the revision that serves. current adds those of revisions that are about to.
	inForce, current []spec.Domain
	// invalid is why the annotation of the revision in force cannot be read.
	invalid string
}

func declarationOf(f *record.Function) (d declaration) {
	if !f.Live() {
		return d
	}
	var err error
	if d.inForce, err = f.InForce().Spec.Domains(); err != nil {
		d.invalid = err.Error()
	}
	d.current = slices.Clone(d.inForce)
	for _, revision := range f.CurrentRevisions() {
		if revision == f.InForce() {
			continue
		}
		domains, _ := revision.Spec.Domains()
		for _, domain := range domains {
			if !d.wants(domain) {
				d.current = append(d.current, domain)
			}
		}
	}
	if len(d.current) > 0 || d.invalid != "" {
		d.id = f.ID
	}
	return d
}

func (d declaration) wants(domain spec.Domain) bool { return slices.Contains(d.current, domain) }

func (d declaration) equal(other declaration) bool {
	return d.id == other.id && d.invalid == other.invalid && slices.Equal(d.inForce, other.inForce) && slices.Equal(d.current, other.current)
}
