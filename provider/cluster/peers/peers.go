// Package peers lets the providers of one installation find each other and
// share what only each of them knows: its calls.
package peers

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	beatInterval = 2500 * time.Millisecond
	// A lease is counted in our own renewals rather than by a clock, so neither
	// skew nor an outage of the orchestrator can end one.
	leaseBeats = 4
)

// Config is what a provider needs to take part.
type Config struct {
	// ID is this provider's among the members.
	ID    string
	Store *store.Store
	// Addr is where the other providers reach this one's Handler.
	Addr      netip.AddrPort
	Transport http.RoundTripper
	Logger    hclog.Logger
}

// Peers is this provider's membership.
type Peers struct {
	config  Config
	changed *pace.Set[string]

	mu sync.Mutex
	// lastGood is the providers' record as last opened. It stands in for one that is damaged or deleted.
	lastGood *record.Providers
	reports  map[string]lastReport
}

// New returns a provider that has not joined.
func New(config Config) *Peers {
	return &Peers{config: config, changed: config.Store.Providers.Subscribe(), reports: map[string]lastReport{}}
}

// Join must succeed before the provider reads a function's record and routes
// by it. A drain that began earlier is then in that record, and a later one asks us.
func (p *Peers) Join(ctx context.Context) error {
	return p.renew(ctx, func(m record.Member) bool { return m.Addr == p.config.Addr })
}

// Leave tells the others not to wait for this provider, which must have no call left.
func (p *Peers) Leave(ctx context.Context) error {
	return p.config.Store.Providers.Update(ctx, store.MembersName, func(current *record.Providers) (*record.Providers, error) {
		if current == nil {
			return nil, nil
		}
		members := slices.DeleteFunc(slices.Clone(current.Members), p.isSelf)
		if len(members) == 0 {
			return nil, nil
		}
		return &record.Providers{Key: current.Key, Members: members}, nil
	})
}

// Alone reports whether no other provider is running.
func (p *Peers) Alone() bool { return len(p.others()) == 0 && !p.config.Store.MembersInDoubt() }

// Youngest reports whether this provider joined last. Where settings differ, as in an upgrade, its own count.
func (p *Peers) Youngest() bool {
	members := p.members().Members
	return len(members) == 0 || p.isSelf(members[len(members)-1])
}

// Reread catches up with who has joined and left.
func (p *Peers) Reread(ctx context.Context) error {
	e, err := p.config.Store.Providers.Read(ctx, store.MembersName)
	return errors.Join(err, e.Err)
}

// Run renews the lease and follows the others' load until ctx ends. A provider that is alone does neither.
func (p *Peers) Run(ctx context.Context) {
	var polling sync.WaitGroup
	defer polling.Wait()
	polling.Go(func() { p.poll(ctx) })

	leases := map[record.Member]int{}
	for ctx.Err() == nil {
		current := p.config.Store.Providers.Cached(store.MembersName).Value
		if current != nil && len(current.Members) == 1 && p.isSelf(current.Members[0]) && current.Members[0].Reads == record.Readable {
			p.changed.Added.Wait(ctx, pace.Forever)
			continue
		}
		p.beat(ctx, leases)
		pace.Sleep(ctx, beatInterval)
	}
}

// beat renews our lease. leases counts the renewals over which each member has not renewed its own.
func (p *Peers) beat(ctx context.Context, leases map[record.Member]int) {
	ctx, cancel := context.WithTimeout(ctx, beatInterval)
	defer cancel()
	// One that cannot reach the orchestrator but answers us is still serving calls.
	err := p.renew(ctx, func(m record.Member) bool { return leases[m] >= leaseBeats && !p.answers(m.ID) })
	if err != nil {
		p.config.Logger.Debug("cannot renew the provider's lease", "error", err)
		return
	}
	others := p.others()
	for member := range leases {
		if !slices.Contains(others, member) {
			delete(leases, member)
		}
	}
	for _, member := range others {
		leases[member]++
	}
}

// renew stores this provider's entry, and drops the members that are gone.
func (p *Peers) renew(ctx context.Context, gone func(record.Member) bool) error {
	var dropped []record.Member
	err := p.config.Store.Providers.Update(ctx, store.MembersName, func(current *record.Providers) (*record.Providers, error) {
		if current == nil {
			current = p.replacement()
		}
		next := &record.Providers{Key: current.Key}
		dropped = nil
		for _, member := range current.Members {
			switch {
			case p.isSelf(member):
				member.Beat, member.Reads = member.Beat+1, record.Readable
			case gone(member):
				dropped = append(dropped, member)
				continue
			}
			next.Members = append(next.Members, member)
		}
		return p.withSelf(next), nil
	})
	if errors.Is(err, record.ErrDamaged) {
		return p.repair(ctx)
	}
	if err != nil {
		return err
	}
	p.members()
	for _, member := range dropped {
		p.config.Logger.Info("another provider has gone", "address", member.Addr)
	}
	return nil
}

// repair writes over a damaged providers' record. All that it held, the running providers know.
func (p *Peers) repair(ctx context.Context) error {
	damaged := p.config.Store.Providers.Cached(store.MembersName)
	if !errors.Is(damaged.Err, record.ErrDamaged) {
		return orchestrators.Errorf(orchestrators.ErrConflict, "the providers' record changed meanwhile")
	}
	p.config.Store.DoubtMembers(leaseBeats * beatInterval)
	if err := p.config.Store.Providers.Swap(ctx, store.MembersName, damaged.Version, p.withSelf(p.replacement())); err != nil {
		return err
	}
	p.config.Logger.Warn("wrote the providers' record anew, since it was damaged")
	return nil
}

func (p *Peers) withSelf(providers *record.Providers) *record.Providers {
	if !slices.ContainsFunc(providers.Members, p.isSelf) {
		providers.Members = append(providers.Members, record.Member{ID: p.config.ID, Addr: p.config.Addr, Reads: record.Readable})
	}
	return providers
}

// replacement returns what to store where there is no usable record: the last good one, if there was any.
func (p *Peers) replacement() *record.Providers {
	last := p.members()
	if last.Key == "" {
		last.Key = rand.Text()
	}
	last.Members = slices.Clone(last.Members)
	return &last
}

func (p *Peers) isSelf(m record.Member) bool { return m.ID == p.config.ID }

// members returns the providers' record, which is empty before the first has been read.
func (p *Peers) members() record.Providers {
	p.mu.Lock()
	defer p.mu.Unlock()
	if current := p.config.Store.Providers.Cached(store.MembersName).Value; current != nil {
		p.lastGood = current
	}
	if p.lastGood == nil {
		return record.Providers{}
	}
	return *p.lastGood
}

// others returns every member but this one.
func (p *Peers) others() []record.Member {
	var others []record.Member
	for _, member := range p.members().Members {
		if !p.isSelf(member) {
			others = append(others, member)
		}
	}
	return others
}
