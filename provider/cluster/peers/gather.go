package peers

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"net/netip"
	"sync"
)

// Provider is one that is listed as running.
type Provider struct {
	Addr netip.AddrPort
	// Self is this provider, and Silent one that has not answered it for some seconds.
	Self, Silent bool
}

// Providers lists them in the order of joining.
func (p *Peers) Providers() (providers []Provider) {
	for _, member := range p.members().Members {
		providers = append(providers, Provider{Addr: member.Addr, Self: p.isSelf(member), Silent: !p.isSelf(member) && !p.answers(member.ID)})
	}
	return providers
}

// Key is a secret for one purpose. All providers have the same, for as long as any of them runs.
func (p *Peers) Key(purpose string) [sha256.Size]byte {
	mac := hmac.New(sha256.New, []byte(p.members().Key))
	mac.Write([]byte("key for " + purpose))
	return [sha256.Size]byte(mac.Sum(nil))
}

// Gather asks the other providers at a path that is behind Guard. It does not wait for those that are known to be silent.
func Gather[T any](ctx context.Context, p *Peers, path string) (answers []T, missing int) {
	var asking sync.WaitGroup
	var mu sync.Mutex
	others := p.others()
	for _, member := range others {
		if !p.answers(member.ID) {
			continue
		}
		asking.Go(func() {
			if answer, err := ask[T](ctx, p, member, path); err == nil {
				mu.Lock()
				defer mu.Unlock()
				answers = append(answers, answer)
			}
		})
	}
	asking.Wait()
	return answers, len(others) - len(answers)
}
