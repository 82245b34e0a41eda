package peers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

const (
	askTimeout    = time.Second
	maxReplyBytes = 16 << 20
)

var errStarting = errors.New("it is starting, or cannot read the orchestrator")

// Undrained returns the function's workloads that have a call from another provider
// on a replica that this version of its record withdraws. It fails unless all answer.
func (p *Peers) Undrained(ctx context.Context, f *record.Function, version orchestrators.Version) ([]orchestrators.WorkloadID, error) {
	// One that has only just joined must be asked too.
	if err := p.Reread(ctx); err != nil {
		return nil, err
	}
	if p.config.Store.MembersInDoubt() {
		return nil, errors.New("a running provider may be missing from the providers' record")
	}
	query := url.Values{"owner": {string(record.Owner(f.ID))}, "version": {fmt.Sprint(version)}}
	format, _ := record.FormatOf(f)
	var all []orchestrators.WorkloadID
	for _, member := range p.others() {
		if record.FormatIn[record.Function](member.Reads) < format {
			return nil, fmt.Errorf("the provider at %s may not be able to read the function's record", member.Addr)
		}
		undrained, err := ask[[]orchestrators.WorkloadID](ctx, p, member, undrainedPath+"?"+query.Encode())
		if err != nil {
			return nil, err
		}
		all = append(all, undrained...)
	}
	return all, nil
}

func ask[T any](ctx context.Context, p *Peers, member record.Member, path string) (T, error) {
	var answer T
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+member.Addr.String()+path, nil)
	if err != nil {
		return answer, err
	}
	request.Header.Set("Authorization", credential(p.members().Key, member.ID))
	reply, err := p.config.Transport.RoundTrip(request)
	if err != nil {
		return answer, err
	}
	defer reply.Body.Close()
	switch reply.StatusCode {
	case http.StatusOK:
		err = json.NewDecoder(io.LimitReader(reply.Body, maxReplyBytes)).Decode(&answer)
	case http.StatusServiceUnavailable:
		err = fmt.Errorf("the provider at %s: %w", member.Addr, errStarting)
	default:
		err = fmt.Errorf("the provider at %s answers %d", member.Addr, reply.StatusCode)
	}
	return answer, err
}
