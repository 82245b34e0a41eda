package certificates

import (
	"bytes"
	"crypto"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"iter"
	"os"
	"strings"

	"github.com/caddyserver/certmagic"
)

// ReadPEM reads a file without the byte order marks that some editors write, which would hide a block.
func ReadPEM(path string) ([]byte, error) {
	content, err := os.ReadFile(path)
	return bytes.ReplaceAll(content, []byte("\ufeff"), nil), err
}

// keyring holds private keys by their public halves, as a certificate spells those.
type keyring map[string]crypto.Signer

func findKeys(files map[string][]byte) keyring {
	keys := keyring{}
	for _, content := range files {
		for block := range blocks(content, "PRIVATE KEY") {
			if key, err := certmagic.PEMDecodePrivateKey(pem.EncodeToMemory(block)); err == nil {
				public, _ := x509.MarshalPKIXPublicKey(key.Public())
				keys[string(public)] = key
			}
		}
	}
	return keys
}

// pair returns the chain in a file with its key, or nil if the file has no host's certificate.
func (keys keyring) pair(content []byte) (*tls.Certificate, error) {
	pair := new(tls.Certificate)
	for block := range blocks(content, "CERTIFICATE") {
		pair.Certificate = append(pair.Certificate, block.Bytes)
	}
	if bytes.Count(content, []byte("-----BEGIN CERTIFICATE-----")) != len(pair.Certificate) {
		return nil, errors.New("it is cut short, or not PEM")
	}
	if len(pair.Certificate) == 0 {
		return nil, nil
	}
	var err error
	if pair.Leaf, err = x509.ParseCertificate(pair.Certificate[0]); err != nil {
		return nil, err
	}
	key := keys[string(pair.Leaf.RawSubjectPublicKeyInfo)]
	switch {
	case len(pair.Leaf.DNSNames) == 0 && key == nil:
		return nil, nil // an authority's
	case len(pair.Leaf.DNSNames) == 0:
		return nil, errors.New("its certificate has no subjectAltName, which clients require")
	case key == nil:
		return nil, errors.New("no file has the key of its certificate, as PEM without a passphrase")
	}
	pair.PrivateKey = key
	return pair, nil
}

func blocks(content []byte, kind string) iter.Seq[*pem.Block] {
	return func(yield func(*pem.Block) bool) {
		for block, rest := pem.Decode(content); block != nil; block, rest = pem.Decode(rest) {
			if strings.HasSuffix(block.Type, kind) && !yield(block) {
				return
			}
		}
	}
}
