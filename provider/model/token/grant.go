package token

import (
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const maxNamespaces = 100

// Grant is all of a token but its secret. Its JSON is both stored and listed.
type Grant struct {
	Name string `json:"name"`
	Role Role   `json:"role"`
	// Namespaces is sorted.
	Namespaces []string  `json:"namespaces"`
	CreatedAt  time.Time `json:"createdAt"`
	// Expires is zero for never.
	Expires time.Time `json:"expires,omitzero"`
}

// Expired reports whether the token no longer counts.
func (g *Grant) Expired(now time.Time) bool { return !g.Expires.IsZero() && !now.Before(g.Expires) }

// Caller is whoever holds the token.
func (g *Grant) Caller() Caller { return Caller{Name: g.Name, Role: g.Role, Namespaces: g.Namespaces} }

// Request asks for a token, in a person's words.
type Request struct {
	Name       string   `json:"name"`
	Role       string   `json:"role"`
	Namespaces []string `json:"namespaces,omitempty"`
	Expires    string   `json:"expires,omitempty"`
}

// Parse validates a request that is made now.
func (r Request) Parse(now time.Time) (g Grant, err error) {
	g = Grant{Role: Role(strings.ToLower(strings.TrimSpace(r.Role))), CreatedAt: now.UTC().Truncate(time.Second)}
	if g.Name, err = ParseName(r.Name); err != nil {
		return g, err
	}
	if g.Role != Invoke && g.Role != View && g.Role != Deploy {
		return g, orchestrators.Invalid("role: %.80q is not one: use invoke, view or deploy", r.Role)
	}
	if g.Namespaces, err = parseNamespaces(r.Namespaces); err != nil {
		return g, err
	}
	g.Expires, err = parseExpiry(r.Expires, now)
	return g, err
}

// ParseName validates a token's name, in any case.
func ParseName(name string) (string, error) {
	if strings.Contains(name, prefix) {
		return "", orchestrators.Invalid("name: give the token's name, not the token")
	}
	name, err := spec.ParseName("token's name", strings.ToLower(name))
	if name == Administrator.Name {
		return "", orchestrators.Invalid("name: %s stands for the password in logs and histories: choose another", name)
	}
	return name, err
}

func parseNamespaces(given []string) ([]string, error) {
	names := strings.Fields(strings.ReplaceAll(strings.Join(given, " "), ",", " "))
	switch {
	case len(names) == 0:
		return []string{spec.DefaultNamespace}, nil
	case len(names) > maxNamespaces:
		return nil, orchestrators.Invalid("namespaces: give at most %d, or %s for all", maxNamespaces, EveryNamespace)
	case slices.Contains(names, EveryNamespace):
		return []string{EveryNamespace}, nil
	}
	for _, name := range names {
		if _, err := spec.ParseNamespace(name); err != nil {
			return nil, err
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

func parseExpiry(text string, now time.Time) (time.Time, error) {
	upper := strings.ToUpper(strings.TrimSpace(text))
	if upper == "" || upper == "NEVER" {
		return time.Time{}, nil
	}
	at, err := time.Parse(time.RFC3339, upper)
	if err != nil {
		at, err = time.Parse(time.DateOnly, upper)
	}
	// A bare number could mean days, seconds or a year.
	if life, lifeErr := spec.ParseDuration(text); lifeErr == nil && strings.Trim(upper, "0123456789.") != "" {
		at, err = now.Add(life), nil
	}
	switch {
	case err != nil:
		return at, orchestrators.Invalid("expires: %.80q is not understood: write it like 90d, 12h, 2030-01-31, 2030-01-31T09:00:00Z or never", text)
	case !at.After(now):
		return at, orchestrators.Invalid("expires: %.80q is not in the future", text)
	}
	return at.UTC(), nil
}
