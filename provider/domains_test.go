package provider

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/memory"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// routedTo returns the function that a provider sends a domain's calls to, or "".
func (p *running) routedTo(domain string) string {
	p.sites.Sync()
	host, _, _ := strings.Cut(domain, "/")
	for _, route := range p.sites.Hosts()[host].Routes {
		if host+route.Path == domain {
			return route.Function.String()
		}
	}
	return ""
}

func (r *rig) wantRoutes(p *running, want map[string]string) {
	r.Helper()
	for domain, function := range want {
		if got := p.routedTo(domain); got != function {
			r.Fatalf("%s goes to %q, want %q", domain, got, function)
		}
	}
}

func (r *rig) wantClash(err error, text string) {
	r.Helper()
	if !errors.Is(err, orchestrators.ErrConflict) || !strings.Contains(err.Error(), text) {
		r.Fatalf("got %v, want a conflict with %q", err, text)
	}
}

func (r *rig) inNamespace(p *running, namespace string) spec.ID {
	r.must(p.CreateNamespace(r.Context(), spec.Namespace{Name: namespace}))
	return spec.ID{Name: "fn", Namespace: namespace}
}

func TestAHostBelongsToOneNamespaceAndAPathToOneFunction(t *testing.T) {
	inRig(t, func(r *rig) {
		ctx, p := r.Context(), r.deployed("one", "domains=b.test/api")
		stranger := r.inNamespace(p, "other")
		r.wantClash(p.Deploy(ctx, stranger, r.function("one", "domains=a.test, B.test./elsewhere")), "b.test belongs to another namespace")
		r.wantClash(p.Deploy(ctx, named("twin"), r.function("one", "domains=b.test/api/")), "belongs to the function fn")
		r.must(p.Deploy(ctx, named("site"), r.function("one", "domains=a.test,b.test")))
		r.wantRoutes(p, map[string]string{"a.test": "site", "b.test": "site", "b.test/api": "fn", "b.test/elsewhere": ""})
		if len(p.All()) != 2 {
			r.Errorf("a refused deploy left a function: %v", p.IDs())
		}

		r.must(errors.Join(p.Delete(ctx, fn), p.Delete(ctx, named("site"))))
		r.must(p.Deploy(ctx, stranger, r.function("one", "domains=b.test")))
		r.wantRoutes(p, map[string]string{"a.test": "", "b.test": "fn.other", "b.test/api": ""})
		r.must(p.Delete(ctx, stranger))
		r.await("the hosts' records are gone", 5*time.Second, func() bool { return len(p.store.Domains.All()) == 0 })
	})
}

func TestOfDeploysThatRaceForDomainsExactlyOneWins(t *testing.T) {
	inRig(t, func(r *rig) {
		providers := []*running{r.startProvider(), r.startProvider(), r.startProvider()}
		var rivals []spec.ID
		for i, p := range providers {
			rivals = append(rivals, r.inNamespace(p, fmt.Sprint("team", i)))
			p.driver.SetFaults(memory.Faults{Lag: 30 * time.Millisecond})
		}
		// Each round but the first also races with the release of the last one's claims.
		for round := range 30 {
			var deploys sync.WaitGroup
			errs := make([]error, len(providers))
			for i, p := range providers {
				s := r.function("one", "domains="+[]string{"a.test b.test", "b.test a.test"}[i%2])
				deploys.Go(func() { errs[i] = p.Deploy(r.Context(), rivals[i], s) })
			}
			deploys.Wait()
			var winners []int
			for i, err := range errs {
				if err == nil {
					winners = append(winners, i)
				} else {
					r.wantClash(err, "another namespace")
				}
			}
			if len(winners) != 1 {
				r.Fatalf("round %d: %v", round, errs)
			}
			time.Sleep(2 * time.Second)
			for _, p := range providers {
				r.wantRoutes(p, map[string]string{"a.test": rivals[winners[0]].String(), "b.test": rivals[winners[0]].String()})
			}
			r.must(providers[0].Delete(r.Context(), rivals[winners[0]]))
			time.Sleep(time.Duration(round) * 40 * time.Millisecond)
		}
	})
}

func TestTheServingRevisionsDomainsAreInForce(t *testing.T) {
	inRig(t, func(r *rig) {
		ctx, p := r.Context(), r.deployed("one", "domains=old.test")
		stranger := r.inNamespace(p, "other")
		take := func(domain string) error { return p.Deploy(ctx, stranger, r.function("one", "domains="+domain)) }
		onlyOld := map[string]string{"old.test": "fn", "new.test": ""}

		r.must(p.Update(ctx, fn, r.function("crashes", "domains=new.test")))
		r.wantClash(take("old.test"), "another namespace")
		r.wantClash(take("new.test"), "another namespace")
		r.awaitRollout(p, report.Failed, func(report.Function) { r.wantRoutes(p, onlyOld) })
		r.must(errors.Join(take("new.test"), p.Delete(ctx, stranger)))

		r.must(p.Update(ctx, fn, r.function("two", "domains=new.test")))
		r.awaitRollout(p, report.Complete, func(status report.Function) {
			if status.Rollout.ServingRevision == 1 && !strings.Contains(status.Domains[1].Reason, "waits for") {
				r.Fatalf("got %+v", status.Domains)
			}
		})
		r.wantRoutes(p, map[string]string{"old.test": "", "new.test": "fn"})

		r.must(take("old.test"))
		_, err := p.Undo(ctx, fn, 0)
		r.wantClash(err, "old.test belongs to another namespace")
		r.must(p.Delete(ctx, stranger))
		_, err = p.Undo(ctx, fn, 0)
		r.must(err)
		r.awaitRollout(p, report.Complete)
		r.wantRoutes(p, onlyOld)
	})
}

func TestWhatAnEarlierReleaseStoredStaysOffTheInternet(t *testing.T) {
	inRig(t, func(r *rig) {
		ctx, p := r.Context(), r.deployed("one")
		storeUnchecked := func(domains string) {
			r.must(p.store.Functions.Update(ctx, record.Handle(fn), func(current *record.Function) (*record.Function, error) {
				next, s := current.Clone(), r.function("one")
				s.Sent.Labels[spec.DomainsKey], next.Newest().Spec = domains, s
				return next, nil
			}))
			time.Sleep(time.Second)
		}
		wantReason := func(text string) {
			r.Helper()
			if got := r.status(p).Domains; len(got) != 1 || got[0].Served || !strings.Contains(got[0].Reason, text) {
				r.Fatalf("got %+v, want %q", got, text)
			}
		}
		storeUnchecked("*.a.test")
		wantReason("wildcard")
		storeUnchecked("a.test")
		wantReason("deploy the function again")
		same := r.function("one", "domains=a.test")
		r.wantClash(p.Deploy(ctx, fn, same), "already exists")
		r.wantRoutes(p, map[string]string{"a.test": ""})

		stranger := r.inNamespace(p, "other")
		r.must(p.Deploy(ctx, stranger, same))
		r.wantClash(p.Update(ctx, fn, same), "another namespace")
		r.wantRoutes(p, map[string]string{"a.test": "fn.other"})

		r.must(errors.Join(p.Delete(ctx, stranger), p.Update(ctx, fn, same)))
		r.wantRoutes(p, map[string]string{"a.test": "fn"})
		wantReason("neither public_port")
		if revision := r.status(p).Revision; revision != 1 {
			r.Errorf("claiming the domain made revision %d", revision)
		}
	})
}

func TestTheReservationOfAProviderThatDiedExpires(t *testing.T) {
	inRig(t, func(r *rig) {
		ctx, dying, p, s := r.Context(), r.startProvider(), r.startProvider(), r.function("one", "domains=a.test")
		_ = dying.sites.Claim(ctx, named("lost"), s, func() error {
			dying.driver.SetFaults(memory.Faults{Cut: true})
			return orchestrators.ErrUnavailable
		})
		dying.kill()
		r.wantClash(p.Deploy(ctx, fn, s), "belongs to the function lost")
		time.Sleep(time.Minute)
		r.must(p.Deploy(ctx, fn, s))
		r.wantRoutes(p, map[string]string{"a.test": "fn"})
	})
}
