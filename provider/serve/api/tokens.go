package api

import (
	"context"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// TokensThroughGateway, in place of a namespace's name, is /system/tokens by a route that the gateway forwards.
const TokensThroughGateway = "_tokens"

// Tokens makes, lists and revokes them.
type Tokens interface {
	CreateToken(ctx context.Context, grant token.Grant) (token.Secret, error)
	RevokeToken(ctx context.Context, name string) error
	Tokens() []token.Grant
}

// NewToken is the one answer that holds a token's secret.
type NewToken struct {
	Token token.Secret `json:"token"`
}

// Revocation names the token to revoke.
type Revocation struct {
	Name string `json:"name"`
}

func (a *API) listTokens(_ context.Context, r *request) error {
	return r.reply(fasthttp.StatusOK, append([]token.Grant{}, a.config.Tokens.Tokens()...))
}

func (a *API) createToken(ctx context.Context, r *request) error {
	asked, err := decode[token.Request](r)
	if err != nil {
		return err
	}
	grant, err := asked.Parse(time.Now())
	if err != nil {
		return err
	}
	r.subject = grant.Name
	secret, err := a.config.Tokens.CreateToken(ctx, grant)
	if err != nil {
		return err
	}
	r.Response.Header.Set(fasthttp.HeaderCacheControl, "no-store")
	return r.reply(fasthttp.StatusAccepted, NewToken{secret})
}

func (a *API) revokeToken(ctx context.Context, r *request) error {
	asked, err := decode[Revocation](r)
	if err != nil {
		return err
	}
	if r.subject, err = token.ParseName(asked.Name); err != nil {
		return err
	}
	return r.accept(a.config.Tokens.RevokeToken(ctx, r.subject))
}
