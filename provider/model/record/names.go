package record

import (
	"crypto/sha256"
	"encoding/base32"
	"strings"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var nameEncoding = base32.NewEncoding("abcdefghijklmnopqrstuvwxyz234567").WithPadding(base32.NoPadding)

// Digest returns length letters and digits that depend on all the parts.
func Digest(length int, parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return nameEncoding.EncodeToString(sum[:])[:length]
}

// Handle is a short name for id that both platforms accept and that an
// operator can still recognise. Its only dash comes before the digest.
func Handle(id spec.ID) string {
	const maxSlug = 20
	slug := strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= '0' && r <= '9' {
			return r
		}
		return -1
	}, strings.ToLower(id.Name))
	if slug == "" {
		slug = "x"
	}
	return slug[:min(len(slug), maxSlug)] + "-" + Digest(10, id.Namespace, id.Name)
}

// SecretHandle is the handle of a secret in the function's namespace.
func (f *Function) SecretHandle(name string) string {
	return Handle(spec.ID{Name: name, Namespace: f.ID.Namespace})
}

// Owner is the drivers' name for a function.
func Owner(id spec.ID) orchestrators.Owner {
	return orchestrators.Owner(Handle(id))
}
