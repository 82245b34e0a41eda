package domains

import (
	"context"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// releasePause gathers the changes of one rollout into one look.
const releasePause = time.Second

// releaseUnused only tidies up: a deploy takes an unused claim without waiting for it.
func (d *Domains) releaseUnused(ctx context.Context) {
	for d.unused.Wait(ctx, reservation) && pace.Sleep(ctx, releasePause) {
		for _, e := range d.store.Domains.All() {
			if e.Err != nil || !d.looksUnused(e.Value) {
				continue
			}
			if err := d.release(ctx, e.Value.Host); err != nil {
				d.logger.Debug("cannot release a domain", "domain", e.Value.Host, "error", err)
				break
			}
		}
	}
}

func (d *Domains) looksUnused(host *record.Domain) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.ContainsFunc(host.Claims, func(claim record.Claim) bool {
		if !claim.Granted() {
			return time.Now().After(claim.ReservedUntil)
		}
		return !d.declared[record.Handle(spec.ID{Name: claim.Function, Namespace: host.Namespace})].wants(spec.Domain{Host: host.Host, Path: claim.Path})
	})
}

func (d *Domains) release(ctx context.Context, host string) error {
	ctx, cancel := context.WithTimeout(ctx, writeTimeout)
	defer cancel()
	return d.store.Domains.Update(ctx, record.DomainName(host), func(current *record.Domain) (*record.Domain, error) {
		if current == nil {
			return nil, nil
		}
		next := *current
		next.Claims = nil
		for _, claim := range current.Claims {
			used, err := d.inUse(ctx, current, claim)
			if err != nil {
				return nil, err
			}
			if used {
				next.Claims = append(next.Claims, claim)
			}
		}
		if len(next.Claims) == len(current.Claims) {
			return current, nil
		}
		return orNone(&next), nil
	})
}
