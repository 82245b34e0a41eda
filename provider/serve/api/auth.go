package api

import (
	"bytes"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/base64"

	"github.com/openfaas/faas-provider/auth"
)

// guard compares hashes, so that the time taken tells neither the credentials nor their length.
type guard struct {
	open bool
	want [sha256.Size]byte
}

func newGuard(credentials *auth.BasicAuthCredentials) guard {
	if credentials == nil {
		return guard{open: true}
	}
	token := base64.StdEncoding.EncodeToString([]byte(credentials.User + ":" + credentials.Password))
	return guard{want: sha256.Sum256([]byte(token))}
}

func (g guard) admits(authorization []byte) bool {
	if g.open {
		return true
	}
	scheme, token, _ := bytes.Cut(authorization, []byte(" "))
	got := sha256.Sum256(bytes.TrimSpace(token))
	return subtle.ConstantTimeCompare(got[:], g.want[:]) == 1 && bytes.EqualFold(scheme, []byte("Basic"))
}
