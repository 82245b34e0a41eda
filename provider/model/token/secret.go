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

// find also takes a secret that has lost or gained a few characters, which is nearly as secret.
// It runs twice for each call with a token, where a regular expression is too slow.
func find(text []byte) []byte {
	const longestName, shortestRandom, longestRandom = 63, 20, 40
	for {
		start := bytes.Index(text, []byte(prefix))
		if start < 0 {
			return nil
		}
		text = text[start:]
		name := span(text[len(prefix):], longestName, inName)
		if rest, ok := bytes.CutPrefix(text[len(prefix)+name:], []byte("_")); ok && name > 0 {
			if random := span(rest, longestRandom, inRandom); random >= shortestRandom {
				return text[:len(text)-len(rest)+random]
			}
		}
		text = text[len(prefix):]
	}
}

func inName(c byte) bool   { return 'a' <= c && c <= 'z' || '0' <= c && c <= '9' || c == '-' }
func inRandom(c byte) bool { return 'A' <= c && c <= 'Z' || '2' <= c && c <= '7' }

// span counts the bytes at the start of text that are in a set, up to a limit.
func span(text []byte, limit int, in func(byte) bool) (n int) {
	for n < min(len(text), limit) && in(text[n]) {
		n++
	}
	return n
}

// In finds a secret in an Authorization header, however it is sent: as a Bearer, a password or a user.
func In(authorization []byte) (Secret, bool) {
	if len(authorization) == 0 {
		return "", false
	}
	found := find(authorization)
	if found == nil {
		found = find(Login(authorization))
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
