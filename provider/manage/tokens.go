package manage

import (
	"cmp"
	"context"
	"crypto/subtle"
	"slices"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const maxTokens = 1000

func tokenHandle(name string) string { return record.Handle(spec.ID{Name: name}) }

// CreateToken stores the hash of a new token, and returns its secret.
func (m *Manager) CreateToken(ctx context.Context, grant token.Grant) (token.Secret, error) {
	if len(m.config.Store.Tokens.All()) >= maxTokens {
		return "", orchestrators.Invalid("there are %d tokens, which is the limit: revoke one first", maxTokens)
	}
	if err := m.checkProvidersKnowTokens(ctx); err != nil {
		return "", err
	}
	for _, namespace := range grant.Namespaces {
		if namespace == token.EveryNamespace {
			continue
		}
		if err := m.requireNamespace(ctx, namespace); err != nil {
			return "", err
		}
	}
	secret := token.NewSecret(grant.Name)
	hash := secret.Hash()
	return secret, m.config.Store.Tokens.Update(ctx, tokenHandle(grant.Name), func(current *record.Token) (*record.Token, error) {
		if current != nil && !current.Grant.Expired(time.Now()) {
			return nil, orchestrators.Errorf(orchestrators.ErrConflict, "token %s already exists: revoke it, or choose another name", grant.Name)
		}
		return &record.Token{Grant: grant, Hash: hash[:]}, nil
	})
}

// checkProvidersKnowTokens keeps tokens from being made while a provider runs that would pass them on to functions.
func (m *Manager) checkProvidersKnowTokens(ctx context.Context) error {
	e, err := m.config.Store.Providers.Read(ctx, store.MembersName)
	if e.Value == nil {
		return cmp.Or(err, e.Err)
	}
	for _, member := range e.Value.Members {
		if member.Reads.Token == 0 {
			return orchestrators.Errorf(orchestrators.ErrUnavailable, "the provider at %s does not know tokens: try again once every provider is upgraded", member.Addr)
		}
	}
	return nil
}

// RevokeToken removes a token.
func (m *Manager) RevokeToken(ctx context.Context, name string) error {
	return m.config.Store.Tokens.Update(ctx, tokenHandle(name), func(current *record.Token) (*record.Token, error) {
		if current == nil {
			return nil, orchestrators.Errorf(orchestrators.ErrNotFound, "token %s not found", name)
		}
		return nil, nil
	})
}

// Tokens lists them by name, expired ones too.
func (m *Manager) Tokens() (grants []token.Grant) {
	for _, e := range m.config.Store.Tokens.All() {
		if e.Value != nil {
			grants = append(grants, e.Value.Grant)
		}
	}
	slices.SortFunc(grants, func(a, b token.Grant) int { return cmp.Compare(a.Name, b.Name) })
	return grants
}

// Grant returns what a secret allows now, from memory, or nil.
func (m *Manager) Grant(secret token.Secret) *token.Grant {
	stored, hash := m.config.Store.Tokens.Cached(tokenHandle(secret.Name())).Value, secret.Hash()
	if stored == nil || subtle.ConstantTimeCompare(stored.Hash, hash[:]) != 1 || stored.Grant.Expired(time.Now()) {
		return nil
	}
	return &stored.Grant
}

// RefreshToken reads a token again, if another provider may just have made it.
func (m *Manager) RefreshToken(ctx context.Context, name string) error {
	// Anyone can cause these reads, so they must not take the slots of those for new functions.
	apart := *m
	apart.missSlots = m.tokenMissSlots
	e, err := confirmMiss(ctx, &apart, m.config.Store.Tokens, tokenHandle(name))
	return cmp.Or(err, e.Err)
}
