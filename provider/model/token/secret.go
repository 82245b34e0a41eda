package token

import (
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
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

// In finds a secret in an Authorization header: as a Bearer, or as the password of any user.
func In(authorization []byte) (Secret, bool) {
	_, candidate, isLogin := bytes.Cut(Login(authorization), []byte(":"))
	if !isLogin {
		// One that lacks its scheme must still not reach a function.
		fields := bytes.TrimSpace(authorization)
		candidate = fields[bytes.LastIndexAny(fields, " \t")+1:]
	}
	if candidate = bytes.TrimSpace(candidate); !bytes.HasPrefix(candidate, []byte(prefix)) {
		return "", false
	}
	return Secret(candidate), true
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
