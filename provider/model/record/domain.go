package record

import (
	"errors"
	"time"
)

// Domain says which namespace has a host, and which of its functions has each path under it.
type Domain struct {
	Host      string  `json:"host"`
	Namespace string  `json:"namespace"`
	Claims    []Claim `json:"claims"`
	// GrantedAt is when a function was last deployed with the host.
	GrantedAt time.Time `json:"grantedAt,omitzero"`
}

// Claim gives a function a path for as long as one of its current revisions declares it.
type Claim struct {
	Path     string `json:"path,omitempty"`
	Function string `json:"function"`
	// ReservedUntil, if set, makes it a mere reservation for a deploy that is being stored.
	ReservedUntil time.Time `json:"reservedUntil,omitzero"`
}

// Granted reports whether the claim's deploy was stored.
func (c Claim) Granted() bool { return c.ReservedUntil.IsZero() }

// DomainName is the name of a host's record.
func DomainName(host string) string { return Digest(32, host) }

func (d *Domain) check() error {
	if d.Host == "" || d.Namespace == "" {
		return errors.New("no host or namespace")
	}
	return nil
}

// Encrypted is a value that only the providers can read, such as a certificate with its key.
type Encrypted struct {
	Ciphertext []byte `json:"ciphertext"`
	// KeepUntil, if set, is when a provider may remove it, even one that cannot read it.
	KeepUntil time.Time `json:"keepUntil,omitzero"`
}
