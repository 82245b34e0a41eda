// Package access finds out who has sent a request, and slows those who guess.
package access

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"net/netip"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// longPassword is the length from which a password is taken to be generated.
const longPassword = 24

// Tokens are those that are stored.
type Tokens interface {
	// Grant returns what a secret allows now, from memory, or nil.
	Grant(token.Secret) *token.Grant
	RefreshToken(ctx context.Context, name string) error
}

// Guard checks the password and tokens.
type Guard struct {
	tokens Tokens
	logger hclog.Logger
	open   bool
	// login is a hash, so that the time taken tells neither the credentials nor their length.
	login [sha256.Size]byte
	// unguessable lets the password in from an address that others, as behind a proxy, have had slowed.
	unguessable bool
	// Wrong tokens are counted apart, so that a script with a revoked one cannot lock the administrator out.
	wrongLogins, wrongTokens throttle
}

// New returns a guard. With no credentials, everyone is the administrator of the API.
func New(credentials *auth.BasicAuthCredentials, tokens Tokens, logger hclog.Logger) *Guard {
	g := &Guard{tokens: tokens, logger: logger, open: credentials == nil}
	if !g.open {
		g.login = sha256.Sum256([]byte(credentials.User + ":" + credentials.Password))
		g.unguessable = len(credentials.Password) >= longPassword
	}
	return g
}

// Login returns the sender of a request to the API.
func (g *Guard) Login(c *fasthttp.RequestCtx) token.Caller {
	authorization := c.Request.Header.Peek(fasthttp.HeaderAuthorization)
	login := token.Login(authorization)
	given := sha256.Sum256(login)
	right := subtle.ConstantTimeCompare(given[:], g.login[:]) == 1
	switch secret, isToken := token.In(authorization); {
	case g.open, right && g.unguessable:
		return token.Administrator
	case isToken && !right:
		return g.holder(c, secret)
	case login == nil:
		return token.Caller{Refused: token.WrongLogin}
	case !g.wrongLogins.allow(addressOf(c), given, right, time.Now()):
		// A short password is refused even if it is right, or a guesser would only have to ignore the refusals.
		return token.Caller{Refused: token.TooMany}
	case right:
		return token.Administrator
	}
	g.logger.Warn("wrong login", "from", addressOf(c))
	return token.Caller{Refused: token.WrongLogin}
}

// Caller returns the sender of a call. The password does not count, since calls may come from the internet.
func (g *Guard) Caller(c *fasthttp.RequestCtx) token.Caller {
	if secret, isToken := token.In(c.Request.Header.Peek(fasthttp.HeaderAuthorization)); isToken {
		return g.holder(c, secret)
	}
	return token.Caller{}
}

// Lasting returns a check that the request's token, if it has one, still counts.
func (g *Guard) Lasting(c *fasthttp.RequestCtx, caller token.Caller) func() bool {
	secret, _ := token.In(c.Request.Header.Peek(fasthttp.HeaderAuthorization))
	return func() bool { return caller.Role == token.Admin || g.tokens.Grant(secret) != nil }
}

// holder never refuses a token that it knows to be right: none can be guessed.
func (g *Guard) holder(c *fasthttp.RequestCtx, secret token.Secret) token.Caller {
	if grant := g.tokens.Grant(secret); grant != nil {
		return grant.Caller()
	}
	// Each counts, repeats too, since each costs the orchestrator a read.
	if !g.wrongTokens.allow(addressOf(c), everyTry, false, time.Now()) {
		return token.Caller{Refused: token.TooMany}
	}
	err := g.tokens.RefreshToken(context.Background(), secret.Name())
	if grant := g.tokens.Grant(secret); grant != nil {
		return grant.Caller()
	}
	if err != nil {
		g.logger.Warn("cannot check a token", "error", err)
		return token.Caller{Refused: token.CannotTell}
	}
	return token.Caller{Refused: token.WrongToken}
}

func addressOf(c *fasthttp.RequestCtx) netip.Addr {
	address, _ := netip.AddrFromSlice(c.RemoteIP())
	return address.Unmap()
}
