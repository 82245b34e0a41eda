package record

import (
	"errors"

	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// Token is what a token allows, and the hash of its secret.
type Token struct {
	Grant token.Grant `json:"grant"`
	Hash  []byte      `json:"hash"`
}

func (t *Token) check() error {
	if len(t.Hash) == 0 || t.Grant.Role == token.Admin {
		return errors.New("no hash, or a role that no token has")
	}
	return nil
}
