package peers

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/decide/scaling"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	askTimeout = time.Second
	// reportLife is how long a provider's report of its load stands for the present.
	reportLife    = 2 * time.Second
	maxReplyBytes = 16 << 20
)

// heard is what another provider last said, and whether it has been silent for long enough to be logged.
type heard struct {
	at     time.Time
	loads  Loads
	warned bool
}

// Share is the other providers' part in a function's load.
type Share struct {
	Load scaling.Load
	// Senders counts those that have sent it a call just now.
	Senders int
	// Partial says that one of them is silent, which is not the same as idle.
	Partial bool
}

// Share returns the other providers' load on a function.
func (p *Peers) Share(owner orchestrators.Owner) Share {
	share := Share{Load: scaling.Load{Idle: pace.Forever}}
	_, others := p.others()
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, member := range others {
		report := p.reports[member.ID]
		if time.Since(report.at) > reportLife {
			share.Partial = true
		} else if load, ok := report.loads[owner]; ok {
			share.Load = share.Load.Plus(load)
			if load.Idle < reportLife {
				share.Senders++
			}
		}
	}
	return share
}

// Busy returns the function's workloads that have a call from another provider
// on a replica that this version of its record withdraws. It fails unless all answer.
func (p *Peers) Busy(ctx context.Context, owner orchestrators.Owner, version orchestrators.Version) ([]orchestrators.WorkloadID, error) {
	// One that has only just joined must be asked too.
	if err := p.Reread(ctx); err != nil {
		return nil, err
	}
	query := url.Values{"owner": {string(owner)}, "version": {fmt.Sprint(version)}}
	key, others := p.others()
	var all []orchestrators.WorkloadID
	for _, member := range others {
		busy, err := ask[[]orchestrators.WorkloadID](ctx, p.config.Transport, key, member, busyPath+"?"+query.Encode())
		if err != nil {
			return nil, err
		}
		all = append(all, busy...)
	}
	return all, nil
}

func (p *Peers) answers(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.reports[id].at) <= reportLife
}

func (p *Peers) poll(ctx context.Context) {
	for pace.Sleep(ctx, pace.UntilNext(scaling.Interval)) {
		key, others := p.others()
		var asking sync.WaitGroup
		for _, member := range others {
			asking.Go(func() {
				loads, err := ask[Loads](ctx, p.config.Transport, key, member, loadPath)
				p.hear(member, loads, err)
			})
		}
		asking.Wait()
		p.mu.Lock()
		maps.DeleteFunc(p.reports, func(id string, _ heard) bool {
			return !slices.ContainsFunc(others, func(m record.Member) bool { return m.ID == id })
		})
		p.mu.Unlock()
	}
}

func (p *Peers) hear(member record.Member, loads Loads, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	report := p.reports[member.ID]
	switch {
	case err == nil:
		report = heard{at: time.Now(), loads: loads}
	case !report.warned && time.Since(report.at) > reportLife:
		report.warned = true
		p.config.Logger.Warn("another provider does not answer: nothing scales down until it does or its lease ends; if it is running, check its advertise_address",
			"address", member.Addr, "error", err)
	}
	p.reports[member.ID] = report
}

func ask[T answer](ctx context.Context, transport http.RoundTripper, key string, member record.Member, path string) (T, error) {
	var answer T
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+member.Addr.String()+path, nil)
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", credential(key, member.ID))
	reply, err := transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return answer, fmt.Errorf("the provider at %s answers %d", member.Addr, reply.StatusCode)
	}
	err = json.NewDecoder(io.LimitReader(reply.Body, maxReplyBytes)).Decode(&answer)
	return answer, err
}
