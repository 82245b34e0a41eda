// Package credential derives what the other processes need from the basic-auth
// login, so that the operator keeps one secret.
package credential

import (
	"crypto/pbkdf2"
	"crypto/sha256"
	"encoding/hex"
)

// rounds makes it slow to guess a password from a credential that has leaked.
// A provider and a queue of different releases must agree on it.
const rounds = 100_000

// ForQueue is the queue's NATS token for a login. It takes some milliseconds.
func ForQueue(user, password string) string {
	key, err := pbkdf2.Key(sha256.New, password, []byte("faas-caravan queue\x00"+user), rounds, sha256.Size)
	if err != nil {
		panic(err) // only for a length, hash or salt other than these
	}
	return hex.EncodeToString(key)
}
