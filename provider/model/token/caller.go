// Package token says who may do what: roles, the callers that hold them, and the tokens that prove it.
package token

import (
	"fmt"
	"slices"
)

// Role is what a caller may do in its namespaces. Its values are stored.
type Role string

// The roles. Admin is the password's, and no token has it.
const (
	Invoke Role = "invoke"
	View   Role = "view"
	Deploy Role = "deploy"
	Admin  Role = "admin"
)

// EveryNamespace stands for all of them, those made later too.
const EveryNamespace = "*"

func (r Role) includes(other Role) bool {
	return r == Admin || r == other || r == Deploy && (other == Invoke || other == View)
}

// Caller is who sent a request. The zero value gave no credential.
type Caller struct {
	Name       string
	Role       Role
	Namespaces []string
	// Refused says why a credential that was given does not count.
	Refused *Refusal
}

// Administrator is whoever has the password.
var Administrator = Caller{Name: "admin", Role: Admin, Namespaces: []string{EveryNamespace}}

// May reports whether the caller has the role in the namespace.
func (c Caller) May(role Role, namespace string) bool {
	return c.Role.includes(role) && c.Covers(namespace)
}

// Covers reports whether the namespace is one of the caller's.
func (c Caller) Covers(namespace string) bool {
	return c.Everywhere() || slices.Contains(c.Namespaces, namespace)
}

// Everywhere reports whether the caller has its role in every namespace.
func (c Caller) Everywhere() bool { return slices.Contains(c.Namespaces, EveryNamespace) }

// Check returns a *Refusal unless the caller has the role in the namespace.
func (c Caller) Check(role Role, namespace string) error {
	if c.May(role, namespace) {
		return nil
	}
	if err := c.CheckRole(role); err != nil {
		return err
	}
	return forbidden("token %s is not for namespace %s", c.Name, namespace)
}

// CheckRole returns a *Refusal unless the caller has the role in some namespace.
func (c Caller) CheckRole(role Role) error {
	switch {
	case c.Refused != nil:
		return c.Refused
	case c.Role == "":
		return NoToken
	case c.Role.includes(role):
		return nil
	case role == Admin:
		return forbidden("only the administrator's password allows this, not a token")
	}
	return forbidden("token %s has the role %s, and this needs %s", c.Name, c.Role, role)
}

// Refusal is why a caller is turned away. Anyone may read its text.
type Refusal struct {
	Status int
	Text   string
}

func (r *Refusal) Error() string { return r.Text }

// The refusals that name no token.
var (
	NoToken    = &Refusal{401, "the function is private: send a token for its namespace, as Authorization: Bearer TOKEN"}
	WrongToken = &Refusal{401, "the token is wrong, has expired or was revoked"}
	WrongLogin = &Refusal{401, "the user or password is missing or wrong: run `faas-cli login`"}
	TooMany    = &Refusal{429, "too many wrong logins came from this address: try again in a moment"}
	CannotTell = &Refusal{503, "the token cannot be checked now: try again"}
)

func forbidden(format string, args ...any) error {
	return &Refusal{403, fmt.Sprintf(format, args...)}
}

// Explain sets the header that goes with the status, if there is one.
func (r *Refusal) Explain(set func(name, value string)) {
	switch r {
	case WrongLogin:
		set("WWW-Authenticate", `Basic realm="faas-caravan"`)
	case NoToken, WrongToken:
		set("WWW-Authenticate", `Bearer realm="faas-caravan"`)
	case TooMany, CannotTell:
		set("Retry-After", "1")
	}
}
