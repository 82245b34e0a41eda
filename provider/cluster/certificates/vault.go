package certificates

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/pbkdf2"
	"crypto/sha256"
	"errors"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/record"
)

// keyRounds makes it slow to guess a password from a record. Changing it would hide every stored record.
const keyRounds = 600_000

// vault keeps values in records, encrypted: whoever may read Swarm's configs may not read its secrets.
//
// A record's name depends on the secret too. So providers with different secrets, as while
// a password changes, each have records of their own and never overwrite the other's.
type vault struct {
	records *store.Table[record.Encrypted]
	cipher  cipher.AEAD
	nameKey string
}

func newVault(records *store.Table[record.Encrypted], secret string) vault {
	// These fail only for lengths other than the ones given.
	keys, _ := pbkdf2.Key(sha256.New, secret, []byte("faas-caravan certificates"), keyRounds, sha256.Size)
	key := sha256.Sum256(append(keys, "cipher"...))
	block, _ := aes.NewCipher(key[:])
	aead, _ := cipher.NewGCMWithRandomNonce(block)
	return vault{records: records, cipher: aead, nameKey: string(keys)}
}

func (v vault) name(path string) string { return record.Digest(26, v.nameKey, path) }

func (v vault) encrypt(name string, value []byte, keepUntil time.Time) *record.Encrypted {
	return &record.Encrypted{Ciphertext: v.cipher.Seal(nil, nil, value, []byte(name)), KeepUntil: keepUntil.UTC()}
}

// decrypt returns nil for a record that is absent, or was altered.
func (v vault) decrypt(name string, r *record.Encrypted) []byte {
	if r == nil {
		return nil
	}
	value, _ := v.cipher.Open(nil, nil, r.Ciphertext, []byte(name))
	return value
}

// removeExpired also removes what was stored under other secrets.
func (v vault) removeExpired(ctx context.Context) (err error) {
	for _, name := range v.records.Names() {
		if e := v.records.Cached(name); e.Value != nil && !e.Value.KeepUntil.IsZero() && time.Now().After(e.Value.KeepUntil) {
			err = errors.Join(err, v.records.Swap(ctx, name, e.Version, nil))
		}
	}
	return err
}
