package remote

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const tokensRoute = "namespace/" + api.TokensThroughGateway

// Token groups its commands.
type Token struct {
	Create TokenCreate `cmd:"" help:"Make a token, and print it once."`
	List   TokenList   `cmd:"" help:"List the tokens."`
	Revoke TokenRevoke `cmd:"" help:"End a token, at every provider."`
}

// Help implements kong.HelpProvider.
func (*Token) Help() string {
	return "These need the administrator's login.\n\nExample:\n\n  faas-caravan token create shop-ci --role deploy -n shop"
}

// TokenCreate is `token create`.
type TokenCreate struct {
	Name    string `arg:"" help:"Its name in logs and histories."`
	Role    string `required:"" placeholder:"ROLE" help:"invoke, view or deploy."`
	Expires string `placeholder:"WHEN" help:"Such as 90d, or 2030-01-31. Default: never."`
	Connection
}

// Help implements kong.HelpProvider.
func (*TokenCreate) Help() string {
	return "--namespace takes several, separated by commas, or '*' for all.\n\n" +
		"Example:\n\n  faas-caravan token create ci --role deploy -n shop,blog --expires 90d"
}

// Run prints only the token, so that a script can keep it.
func (c *TokenCreate) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *TokenCreate) run(ctx context.Context, out *screen) error {
	gateway, body, err := tokenRequest(c.Connection, token.Request{Name: c.Name, Role: c.Role, Namespaces: []string{c.Namespace}, Expires: c.Expires})
	if err != nil {
		return err
	}
	made, err := call[api.NewToken](ctx, gateway, http.MethodPost, tokensRoute, nil, body)
	if err != nil {
		return err
	}
	if made.Token == "" {
		return gateway.stranger()
	}
	out.finishVerbatim(printable(string(made.Token)) + "\n")
	return nil
}

// TokenList is `token list`.
type TokenList struct {
	JSON bool `name:"json" help:"Print JSON."`
	Connection
}

// Help implements kong.HelpProvider.
func (*TokenList) Help() string { return "Example:\n\n  faas-caravan token list -n shop" }

// Run lists all of them, or those for one namespace.
func (c *TokenList) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *TokenList) run(ctx context.Context, out *screen) error {
	gateway, id, err := c.connect("")
	if err != nil {
		return err
	}
	grants, err := call[[]token.Grant](ctx, gateway, http.MethodGet, tokensRoute, nil, nil)
	if err != nil {
		return err
	}
	grants = slices.DeleteFunc(grants, func(g token.Grant) bool { return c.Namespace != "" && !g.Caller().Covers(id.Namespace) })
	if c.JSON {
		return finishJSON(out, grants)
	}
	if len(grants) == 0 {
		out.finish("There is no token. Make one with: faas-caravan token create NAME --role ROLE\n")
		return nil
	}
	var t table
	t.add("NAME", "ROLE", "AGE", "EXPIRES", "NAMESPACES")
	for _, g := range grants {
		t.add(g.Name, string(g.Role), age(g.CreatedAt), expiry(g), strings.Join(g.Namespaces, ", "))
	}
	out.finish(t.String())
	return nil
}

func expiry(g token.Grant) string {
	switch {
	case g.Expires.IsZero():
		return "never"
	case g.Expired(time.Now()):
		return "expired"
	}
	return relative(g.Expires)
}

// TokenRevoke is `token revoke`.
type TokenRevoke struct {
	Name string `arg:"" help:"The token's name."`
	Connection
}

// Help implements kong.HelpProvider.
func (*TokenRevoke) Help() string { return "Example:\n\n  faas-caravan token revoke shop-ci" }

// Run removes the token.
func (c *TokenRevoke) Run(ctx context.Context) error { return c.run(ctx, newScreen()) }

func (c *TokenRevoke) run(ctx context.Context, out *screen) error {
	gateway, body, err := tokenRequest(c.Connection, api.Revocation{Name: c.Name})
	if err != nil {
		return err
	}
	if _, err := gateway.send(ctx, http.MethodDelete, tokensRoute, nil, body); err != nil {
		return err
	}
	out.finish(fmt.Sprintf("token %s is revoked\n", printable(c.Name)))
	return nil
}

func tokenRequest[T token.Request | api.Revocation](c Connection, request T) (*client, []byte, error) {
	c.Namespace = "" // it may name several
	gateway, _, err := c.connect("")
	if err != nil {
		return nil, nil, err
	}
	body, err := json.Marshal(request)
	return gateway, body, err
}
