package certificates

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"net/http"
	"sync"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/domains"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// Issued is the certificates that an authority gives for declared hosts. They are served
// from the store's copy in memory, so neither the orchestrator nor the authority is needed.
type Issued struct {
	vault     vault
	authority authority
	// directory is part of each record's name, so that another authority means other certificates.
	directory string
	hosts     func() map[string]domains.Host
	logger    hclog.Logger

	mu    sync.Mutex
	known map[string]known
}

// known is a host's record, decrypted.
type known struct {
	state
	name    string
	version orchestrators.Version
	// unreadable is why the record cannot be opened.
	unreadable error
	// certificate is the last that the record held.
	certificate *tls.Certificate
}

// NewIssued takes a moment to derive its key. It asks nothing of the authority.
func NewIssued(settings ACME, records *store.Store, hosts func() map[string]domains.Host, logger hclog.Logger) *Issued {
	v := newVault(records.Encrypted, settings.Secret)
	return &Issued{
		vault: v, authority: newACMEAuthority(settings, newStorage(v)), directory: settings.Directory,
		hosts: hosts, logger: logger, known: map[string]known{},
	}
}

// AnswerChallenge answers an authority's request for a challenge of any provider, and reports whether it was one.
func (i *Issued) AnswerChallenge(w http.ResponseWriter, r *http.Request) bool {
	return i.declared(r.Host) && i.authority.answerRequest(w, r)
}

func (i *Issued) answerHandshake(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if !i.declared(hello.ServerName) {
		return nil, errNoCertificate
	}
	return i.authority.answerHandshake(hello)
}

func (i *Issued) declared(host string) bool {
	_, declared := i.hosts()[host]
	return declared
}

func (i *Issued) find(host string) (certificate *tls.Certificate, problem string) {
	if !i.declared(host) {
		return nil, ""
	}
	k := i.lookUp(host)
	if k.unreadable != nil {
		return k.certificate, k.unreadable.Error()
	}
	return k.certificate, k.Error
}

func (i *Issued) lookUp(host string) known {
	i.mu.Lock()
	defer i.mu.Unlock()
	k, seen := i.known[host]
	if !seen {
		k.name = i.recordName(host)
	}
	if e := i.vault.records.Cached(k.name); e.Version != k.version {
		k.version, k.unreadable, k.state = e.Version, e.Err, i.decode(k.name, e.Value)
		if pair, err := tls.X509KeyPair(k.PEM, k.PEM); err == nil {
			k.certificate = &pair
		}
	}
	i.known[host] = k
	return k
}

func (i *Issued) recordName(host string) string {
	return i.vault.name("certificates/" + i.directory + "/" + host)
}

// decode takes a record that was altered for none, so that its certificate is replaced.
func (i *Issued) decode(name string, r *record.Encrypted) (s state) {
	_ = json.Unmarshal(i.vault.decrypt(name, r), &s)
	return s
}

// update stores what change does to a host's state, if it returns true. It reports whether it stored.
func (i *Issued) update(ctx context.Context, host string, change func(*state) bool) (stored bool, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	name := i.recordName(host)
	err = i.vault.records.Update(ctx, name, func(current *record.Encrypted) (*record.Encrypted, error) {
		s := i.decode(name, current)
		if stored = change(&s); !stored {
			return current, nil
		}
		encoded, err := json.Marshal(s)
		return i.vault.encrypt(name, encoded, s.keepUntil()), err
	})
	return stored && err == nil, err
}

// forgetUndeclared drops the keys of hosts that have gone.
func (i *Issued) forgetUndeclared() {
	i.mu.Lock()
	defer i.mu.Unlock()
	for host := range i.known {
		if !i.declared(host) {
			delete(i.known, host)
		}
	}
}

func renewalTime(certificate *tls.Certificate) time.Time {
	leaf := certificate.Leaf
	return leaf.NotAfter.Add(-leaf.NotAfter.Sub(leaf.NotBefore) / 3)
}
