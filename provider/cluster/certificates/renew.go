package certificates

import (
	"bytes"
	"context"
	"crypto/tls"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
)

const (
	checkInterval  = time.Second
	parallelOrders = 4
	orderTimeout   = 90 * time.Second
	// orderLease is how long the other providers wait for one that died while ordering.
	orderLease = orderTimeout + 30*time.Second
	// adviceInterval is how often the authority is asked whether it wants a certificate replaced early.
	adviceInterval = 6 * time.Hour
	tidyInterval   = time.Minute
)

// Renew obtains and renews the certificates of the declared hosts that wanted accepts, until ctx ends.
// The public ports must be open for all that time. Every provider runs it, and one of them takes each order.
func (i *Issued) Renew(ctx context.Context, wanted func(host string) bool, hostsChanged pace.Signal) {
	var work sync.WaitGroup
	defer work.Wait()
	work.Go(func() { i.tidy(ctx) })
	work.Go(func() { i.followAdvice(ctx) })

	ordering, ended := map[string]bool{}, pace.NewSet[string]()
	for wait := time.Duration(0); hostsChanged.Wait(ctx, wait); wait = pace.UntilNext(checkInterval) {
		for _, host := range ended.Take() {
			delete(ordering, host)
		}
		for host, declared := range i.hosts() {
			if len(ordering) == parallelOrders {
				break
			}
			if k := i.lookUp(host); !ordering[host] && k.unreadable == nil && k.due(time.Now(), declared.GrantedAt) && wanted(host) {
				ordering[host] = true
				work.Go(func() {
					defer ended.Add(host)
					i.order(ctx, host, declared.GrantedAt)
				})
			}
		}
	}
}

func (i *Issued) order(ctx context.Context, host string, deployedAt time.Time) {
	lease := time.Now().Add(orderLease)
	leased, err := i.update(ctx, host, func(s *state) bool {
		due := s.due(time.Now(), deployedAt)
		s.NextTry, s.FailedAt = lease, time.Time{}
		return due
	})
	if err != nil {
		i.logger.Debug("cannot begin to order a certificate", "domain", host, "error", err)
	}
	if !leased {
		return
	}
	next, err := i.obtain(ctx, host)
	stopped := ctx.Err() != nil
	if err == nil {
		i.logger.Info("obtained a certificate", "domain", host, "expires", next.Expires)
	} else if !stopped {
		i.logger.Warn("cannot obtain a certificate; will try again", "domain", host, "error", err)
	}
	i.storeOutcome(ctx, host, func(s *state) bool {
		switch {
		case err == nil:
			*s = next
		case !s.NextTry.Equal(lease):
			return false // another provider has taken over
		case stopped:
			s.NextTry = time.Time{}
		default:
			s.fail(err, time.Now())
		}
		return true
	})
}

func (i *Issued) obtain(ctx context.Context, host string) (state, error) {
	ctx, cancel := context.WithTimeout(ctx, orderTimeout)
	defer cancel()
	bundle, err := i.authority.issue(ctx, host)
	if err != nil {
		return state{}, err
	}
	pair, err := tls.X509KeyPair(bundle, bundle)
	if err != nil {
		return state{}, err
	}
	next := state{PEM: bundle, Expires: pair.Leaf.NotAfter, RenewAt: renewalTime(&pair)}
	if now := time.Now(); next.RenewAt.Before(now) {
		// A wrong clock, or an authority that backdates, must not cause an order every second.
		next.NextTry = now.Add(firstRefusedRetry)
	}
	return next, nil
}

// storeOutcome outlasts an outage of the orchestrator, since an authority limits how often it issues.
func (i *Issued) storeOutcome(ctx context.Context, host string, change func(*state) bool) {
	for retry := pace.NewRetry(); ; {
		_, err := i.update(context.WithoutCancel(ctx), host, change)
		if err == nil {
			return
		}
		if !pace.Sleep(ctx, retry.NextBackOff()) {
			i.logger.Warn("cannot store the outcome of a certificate's order", "domain", host, "error", err)
			return
		}
	}
}

func (i *Issued) followAdvice(ctx context.Context) {
	for pace.Sleep(ctx, adviceInterval) {
		for host := range i.hosts() {
			if err := i.askAdvice(ctx, host); err != nil {
				i.logger.Debug("the authority gives no advice on renewal", "domain", host, "error", err)
			}
		}
	}
}

func (i *Issued) askAdvice(ctx context.Context, host string) error {
	k := i.lookUp(host)
	if !valid(k.certificate) {
		return nil
	}
	advised, err := i.authority.renewalTime(ctx, k.certificate)
	if err != nil || advised.IsZero() || !advised.Before(k.RenewAt) {
		return err
	}
	_, err = i.update(ctx, host, func(s *state) bool {
		s.RenewAt = advised
		return bytes.Equal(s.PEM, k.PEM)
	})
	return err
}

func (i *Issued) tidy(ctx context.Context) {
	for pace.Sleep(ctx, pace.UntilNext(tidyInterval)) {
		i.forgetUndeclared()
		removing, cancel := context.WithTimeout(ctx, tidyInterval)
		if err := i.vault.removeExpired(removing); err != nil {
			i.logger.Debug("cannot remove expired certificates", "error", err)
		}
		cancel()
	}
}
