package token

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"regexp"
	"strings"
)

// prefix tells a token from a password, and from a credential that is a function's own.
const prefix = "caravan_"

// Secret is a token as its holder has it: the prefix, its name, an underscore and 130 random bits.
type Secret string

// NewSecret makes the secret of the token with that name.
func NewSecret(name string) Secret { return Secret(prefix + name + "_" + rand.Text()) }

// Name says which token the secret claims to be.
func (s Secret) Name() string {
	name, _, _ := strings.Cut(strings.TrimPrefix(string(s), prefix), "_")
	return name
}

// Hash is what is stored. The secret is too long to guess, so a slow hash would add nothing.
func (s Secret) Hash() [sha256.Size]byte { return sha256.Sum256([]byte(s)) }

// shape also matches a secret that has lost or gained a few characters, which is nearly as secret.
var shape = regexp.MustCompile(prefix + `[a-z0-9-]{1,63}_[A-Z2-7]{20,40}`)

// In finds a secret in an Authorization header, however it is sent: as a Bearer, a password or a user.
func In(authorization []byte) (Secret, bool) {
	if len(authorization) == 0 {
		return "", false
	}
	found := shape.Find(authorization)
	if found == nil {
		found = shape.Find(Login(authorization))
	}
	return Secret(found), found != nil
}

// Login returns USER:PASSWORD from a basic Authorization header, or nil.
func Login(authorization []byte) []byte {
	scheme, encoded, _ := bytes.Cut(authorization, []byte(" "))
	if !bytes.EqualFold(scheme, []byte("Basic")) {
		return nil
	}
	login, _ := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(encoded))
	return login
}
