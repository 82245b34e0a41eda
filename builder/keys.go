package builder

import (
	"bytes"
	"crypto/ecdh"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"

	"github.com/openfaas/go-sdk/seal"
)

type keys struct {
	// payload signs requests.
	payload []byte
	// private opens build secrets, which clients seal to public. Both are in base64.
	private, public []byte
}

func readKeys(dir string) (keys, error) {
	payload, err := os.ReadFile(filepath.Join(dir, "payload-secret"))
	if payload = bytes.TrimSpace(payload); err == nil && len(payload) == 0 {
		err = errors.New("the file is empty")
	}
	if err != nil {
		return keys{}, fmt.Errorf("there is no payload-secret in %s (%w): write one there with `openssl rand -hex 32`, or point secret_mount_path at it", dir, err)
	}
	key, err := readSealKey(filepath.Join(dir, "build-secrets-key"))
	if err != nil {
		return keys{}, fmt.Errorf("build-secrets-key in %s (%w): write it with `openssl rand -base64 32`", dir, err)
	}
	encode := base64.StdEncoding.AppendEncode
	return keys{payload: payload, private: encode(nil, key.Bytes()), public: encode(nil, key.PublicKey().Bytes())}, nil
}

// readSealKey makes a key if there is no file. It is not derived from the payload secret, which every author has.
func readSealKey(path string) (*ecdh.PrivateKey, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return ecdh.X25519().GenerateKey(rand.Reader)
	} else if err != nil {
		return nil, err
	}
	raw, err := base64.StdEncoding.AppendDecode(nil, bytes.TrimSpace(text))
	if err != nil {
		return nil, err
	}
	return ecdh.X25519().NewPrivateKey(raw)
}

func (k keys) servePublic(w http.ResponseWriter, _ *http.Request) {
	id, _ := seal.DeriveKeyID(k.public) // the key is whole
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(struct {
		ID        string `json:"key_id"`
		Algorithm string `json:"algorithm"`
		Key       string `json:"public_key"`
	}{id, seal.Algorithm, string(k.public)})
}

func (k keys) unseal(sealed []byte) (map[string][]byte, error) {
	if len(sealed) == 0 {
		return nil, nil
	}
	secrets, err := seal.Unseal(k.private, sealed)
	if err != nil { // it may quote a file that was sent unsealed by mistake
		return nil, fmt.Errorf("the build secrets are damaged, or not sealed to this builder's public key, which is %s", k.public)
	}
	return secrets, nil
}
