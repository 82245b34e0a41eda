package peers

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// reportLife is how long a provider's report of its load stands for the present.
const reportLife = 2 * time.Second

// Loads is a provider's load on each function that it has had a call for.
type Loads map[orchestrators.Owner]Load

// Load is one provider's calls to one function.
type Load struct {
	scaling.Load
	Outcomes
}

// lastReport is what another provider last said of its load.
type lastReport struct {
	at    time.Time
	loads Loads
	// listedAt is when it was last a member, and silentSince when it stopped answering at all.
	listedAt, silentSince time.Time
	warned                bool
}

// Share is the other providers' part in a function's load.
type Share struct {
	Load     scaling.Load
	Outcomes []Outcomes
	// Senders counts those that have sent it a call just now.
	Senders int
	// Busiest is the highest concurrency at any of them.
	Busiest float64
	// Partial says that some load is unknown: a provider is silent, or has just left with its figures.
	Partial bool
}

// Count adds one provider's load.
func (s *Share) Count(load scaling.Load) {
	s.Load, s.Busiest = s.Load.Plus(load), max(s.Busiest, load.Concurrency)
	if load.Idle < reportLife {
		s.Senders++
	}
}

// Share returns the other providers' load on a function.
func (p *Peers) Share(owner orchestrators.Owner) Share {
	share := Share{Load: scaling.Load{Idle: pace.Forever}, Partial: p.config.Store.MembersInDoubt()}
	others := p.others()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, member := range others {
		report := p.reports[member.ID]
		if time.Since(report.at) > reportLife {
			share.Partial = true
		} else if load, ok := report.loads[owner]; ok {
			share.Outcomes = append(share.Outcomes, load.Outcomes)
			share.Count(load.Load)
		}
	}
	for id := range p.reports {
		left := !slices.ContainsFunc(others, func(m record.Member) bool { return m.ID == id })
		share.Partial = share.Partial || left
	}
	return share
}

func (p *Peers) answers(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.reports[id].at) <= reportLife
}

func (p *Peers) poll(ctx context.Context) {
	for pace.Sleep(ctx, pace.UntilNext(scaling.Interval)) {
		var asking sync.WaitGroup
		for _, member := range p.others() {
			asking.Go(func() {
				loads, err := ask[Loads](ctx, p, member, loadPath)
				p.noteReport(member, loads, err)
			})
		}
		asking.Wait()
		p.forgetLeavers()
	}
}

func (p *Peers) noteReport(member record.Member, loads Loads, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	r, now := p.reports[member.ID], time.Now()
	switch {
	case err == nil:
		r = lastReport{at: now, loads: loads}
	case errors.Is(err, errStarting):
		r.silentSince = time.Time{}
	case r.silentSince.IsZero():
		r.silentSince = now
	case !r.warned && now.Sub(r.silentSince) > reportLife:
		r.warned = true
		p.config.Logger.Warn("another provider does not answer: nothing scales down until it does or its lease ends; if it is running, check its advertise_address",
			"address", member.Addr, "error", err)
	}
	r.listedAt = now
	p.reports[member.ID] = r
}

// forgetLeavers waits until every awake function's loop has seen that they left.
func (p *Peers) forgetLeavers() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, r := range p.reports {
		if time.Since(r.listedAt) > reportLife {
			delete(p.reports, id)
		}
	}
}
