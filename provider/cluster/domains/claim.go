package domains

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// reservation outlasts a write, and any likely difference between providers' clocks.
	reservation  = time.Minute
	writeTimeout = 4 * time.Second
)

// request is what one deploy asks of one host.
type request struct {
	id    spec.ID
	host  string
	paths []string
	// until also tells its reservations from those of other deploys.
	until time.Time
}

// Claim reserves the spec's domains, has store write the function's record, and then grants them.
// It returns ErrConflict, and does not call store, if another function or namespace has one.
func (d *Domains) Claim(ctx context.Context, id spec.ID, s *spec.Spec, store func() error) error {
	domains, err := s.Domains()
	if err != nil {
		return err
	}
	defer d.Sync()
	// The hosts are taken in order, so that of two deploys which want the same ones, one gets them all.
	requests := requestsFor(id, domains, time.Now().Add(reservation).UTC())
	for i, r := range requests {
		if err := d.reserve(ctx, r); err != nil {
			_ = d.endAll(ctx, requests[:i+1], false)
			return err
		}
	}
	if err := store(); err != nil {
		_ = d.endAll(ctx, requests, false)
		return err
	}
	if err := d.endAll(ctx, requests, true); err != nil {
		return orchestrators.Errorf(orchestrators.ErrUnavailable, "%s is stored, but its new domains may not be: deploy it again (%v)", id, err)
	}
	return nil
}

func requestsFor(id spec.ID, sorted []spec.Domain, until time.Time) (requests []request) {
	for i, domain := range sorted {
		if i == 0 || domain.Host != sorted[i-1].Host {
			requests = append(requests, request{id: id, host: domain.Host, until: until})
		}
		last := &requests[len(requests)-1]
		last.paths = append(last.paths, domain.Path)
	}
	return requests
}

func (d *Domains) reserve(ctx context.Context, r request) error {
	return d.store.Domains.Update(ctx, record.DomainName(r.host), func(current *record.Domain) (*record.Domain, error) {
		next := &record.Domain{Host: r.host, Namespace: r.id.Namespace}
		if current != nil {
			next.GrantedAt = current.GrantedAt
			for _, claim := range current.Claims {
				if !r.clashes(current, claim) {
					next.Claims = append(next.Claims, claim)
				} else if used, err := d.inUse(ctx, current, claim); used || err != nil {
					return nil, cmp.Or(err, r.refusal(current, claim))
				}
			}
		}
		for _, path := range r.paths {
			next.Claims = append(next.Claims, record.Claim{Path: path, Function: r.id.Name, ReservedUntil: r.until})
		}
		return next, nil
	})
}

func (r request) clashes(host *record.Domain, claim record.Claim) bool {
	return host.Namespace != r.id.Namespace || claim.Function != r.id.Name && slices.Contains(r.paths, claim.Path)
}

// refusal names nothing of another namespace, which the user may have no right to see.
func (r request) refusal(host *record.Domain, claim record.Claim) error {
	if host.Namespace != r.id.Namespace {
		return orchestrators.Errorf(orchestrators.ErrConflict, "the domain %s belongs to another namespace: remove it from the functions there, or choose another", r.host)
	}
	return orchestrators.Errorf(orchestrators.ErrConflict, "the domain %s%s belongs to the function %s: remove it there and let that rollout complete, or choose another",
		r.host, claim.Path, spec.ID{Name: claim.Function, Namespace: host.Namespace})
}

// inUse asks the orchestrator, as the copy in memory may lag. A deploy that comes
// after this read has to change the host's record first, and so fails the caller's swap.
func (d *Domains) inUse(ctx context.Context, host *record.Domain, claim record.Claim) (bool, error) {
	if !claim.Granted() {
		return time.Now().Before(claim.ReservedUntil), nil
	}
	e, err := d.store.Functions.Read(ctx, record.Handle(spec.ID{Name: claim.Function, Namespace: host.Namespace}))
	return e.Err != nil || declarationOf(e.Value).wants(spec.Domain{Host: host.Host, Path: claim.Path}), err
}

// endAll has its own time, since the deploy's may be what ran out. A reservation that it cannot end expires.
func (d *Domains) endAll(ctx context.Context, requests []request, grant bool) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), writeTimeout)
	defer cancel()
	var ending sync.WaitGroup
	failures := make([]error, len(requests))
	for i, r := range requests {
		ending.Go(func() { failures[i] = d.end(ctx, r, grant) })
	}
	ending.Wait()
	return cmp.Or(failures...)
}

var errExpired = errors.New("their reservation has expired")

func (d *Domains) end(ctx context.Context, r request, grant bool) error {
	own := func(c record.Claim) bool { return c.Function == r.id.Name && c.ReservedUntil.Equal(r.until) }
	return d.store.Domains.Update(ctx, record.DomainName(r.host), func(current *record.Domain) (*record.Domain, error) {
		if current == nil || current.Namespace != r.id.Namespace || !slices.ContainsFunc(current.Claims, own) {
			return nil, errExpired
		}
		next := *current
		next.Claims = slices.DeleteFunc(slices.Clone(current.Claims), own)
		if !grant {
			return orNone(&next), nil
		}
		next.GrantedAt = time.Now().UTC()
		for _, path := range r.paths {
			if !granted(&next, r.id, spec.Domain{Host: r.host, Path: path}) {
				next.Claims = append(next.Claims, record.Claim{Path: path, Function: r.id.Name})
			}
		}
		return &next, nil
	})
}

// orNone has the record of a host without claims removed.
func orNone(host *record.Domain) *record.Domain {
	if len(host.Claims) == 0 {
		return nil
	}
	return host
}
