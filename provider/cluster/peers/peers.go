// Package peers lets the providers of one installation find each other and
// share what only each of them knows: its calls.
package peers

import (
	"context"
	"crypto/rand"
	"net/http"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// recordName is the busy record's key without its table's kind.
var _, recordName, _ = strings.Cut(string(orchestrators.BusyRecord), "-")

const (
	beatInterval = 2500 * time.Millisecond
	// A lease is counted in our own renewals rather than by a clock, so neither
	// skew nor an outage of the orchestrator can end one.
	leaseBeats = 4
)

// Config is what a provider needs to take part.
type Config struct {
	Table *store.Table[record.Providers]
	// Addr is where the other providers reach this one's ServeHTTP.
	Addr      netip.AddrPort
	Local     Local
	Transport http.RoundTripper
	Logger    hclog.Logger
}

// Peers is this provider's membership.
type Peers struct {
	config  Config
	id      string
	changed pace.Signal

	mu      sync.Mutex
	reports map[string]heard
}

// New returns a provider that has not joined.
func New(config Config) *Peers {
	p := &Peers{config: config, id: rand.Text()[:12], changed: pace.NewSignal(), reports: map[string]heard{}}
	config.Table.OnChange(func(string, store.Entry[record.Providers]) { p.changed.Raise() })
	return p
}

// Join must succeed before the provider reads a function's record and routes
// by it. A drain that began earlier is then in that record, and a later one asks us.
func (p *Peers) Join(ctx context.Context) error {
	return p.renew(ctx, func(m record.Member) bool { return m.Addr == p.config.Addr })
}

// Leave tells the others not to wait for this provider, which must have no call left.
func (p *Peers) Leave(ctx context.Context) error {
	return p.config.Table.Update(ctx, recordName, func(current *record.Providers) (*record.Providers, error) {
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
func (p *Peers) Alone() bool {
	_, others := p.others()
	return len(others) == 0
}

// Youngest reports whether this provider joined last. Where settings differ, as in an upgrade, its own count.
func (p *Peers) Youngest() bool {
	current := p.config.Table.Cached(recordName).Value
	return current == nil || len(current.Members) == 0 || p.isSelf(current.Members[len(current.Members)-1])
}

// Reread catches up with who has joined and left.
func (p *Peers) Reread(ctx context.Context) error {
	_, err := p.config.Table.Read(ctx, recordName)
	return err
}

// Run renews the lease and follows the others' load until ctx ends. A provider that is alone does neither.
func (p *Peers) Run(ctx context.Context) {
	var polling sync.WaitGroup
	defer polling.Wait()
	polling.Go(func() { p.poll(ctx) })

	leases := map[record.Member]int{}
	for ctx.Err() == nil {
		if current := p.config.Table.Cached(recordName).Value; current != nil && len(current.Members) == 1 && p.isSelf(current.Members[0]) {
			p.changed.Wait(ctx, pace.Forever)
			continue
		}
		p.beat(ctx, leases)
		pace.Sleep(ctx, beatInterval)
	}
}

// beat renews our lease. leases counts the renewals over which each member's entry has stayed the same.
func (p *Peers) beat(ctx context.Context, leases map[record.Member]int) {
	ctx, cancel := context.WithTimeout(ctx, beatInterval)
	defer cancel()
	// One that cannot reach the orchestrator but answers us is still serving calls.
	err := p.renew(ctx, func(m record.Member) bool { return leases[m] >= leaseBeats && !p.answers(m.ID) })
	if err != nil {
		p.config.Logger.Debug("cannot renew the provider's lease", "error", err)
		return
	}
	_, others := p.others()
	for member := range leases {
		if !slices.Contains(others, member) {
			delete(leases, member)
		}
	}
	for _, member := range others {
		leases[member]++
	}
}

func (p *Peers) renew(ctx context.Context, gone func(record.Member) bool) error {
	var dropped []record.Member
	err := p.config.Table.Update(ctx, recordName, func(current *record.Providers) (*record.Providers, error) {
		if current == nil {
			current = &record.Providers{Key: rand.Text()}
		}
		next := &record.Providers{Key: current.Key}
		dropped = nil
		for _, member := range current.Members {
			switch {
			case p.isSelf(member):
				member.Beat++
			case gone(member):
				dropped = append(dropped, member)
				continue
			}
			next.Members = append(next.Members, member)
		}
		if !slices.ContainsFunc(next.Members, p.isSelf) {
			next.Members = append(next.Members, record.Member{ID: p.id, Addr: p.config.Addr})
		}
		return next, nil
	})
	if err != nil {
		return err
	}
	for _, member := range dropped {
		p.config.Logger.Info("another provider has gone", "address", member.Addr)
	}
	return nil
}

func (p *Peers) isSelf(m record.Member) bool { return m.ID == p.id }

// others returns the shared key and every member but this one.
func (p *Peers) others() (string, []record.Member) {
	current := p.config.Table.Cached(recordName).Value
	if current == nil {
		return "", nil
	}
	var others []record.Member
	for _, member := range current.Members {
		if !p.isSelf(member) {
			others = append(others, member)
		}
	}
	return current.Key, others
}
