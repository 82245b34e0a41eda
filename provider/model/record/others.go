package record

import (
	"errors"
	"net/netip"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Secret points a name at its current value.
type Secret struct {
	ID    spec.ID                `json:"id"`
	Value orchestrators.SecretID `json:"value"`
	Bytes int                    `json:"bytes"`
}

// Namespace is a namespace's name, labels and annotations.
type Namespace spec.Namespace

// Providers lists the running providers of an installation.
type Providers struct {
	// Key authenticates their calls to each other.
	Key string `json:"key"`
	// Members is in the order of joining.
	Members []Member `json:"members"`
}

// Member is one running provider.
type Member struct {
	ID   string         `json:"id"`
	Addr netip.AddrPort `json:"addr"`
	// Beat goes up each time the member renews its lease.
	Beat uint64 `json:"beat"`
	// Reads is the newest formats that it can open. It needs no format of its
	// own: the first release drops it, and the member's next beat puts it back.
	Reads Formats `json:"reads,omitzero"`
}

func (p *Providers) check() error {
	if p.Key == "" {
		return errors.New("no key")
	}
	return nil
}
