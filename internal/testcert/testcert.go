// Package testcert makes certificates for tests.
package testcert

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"testing"
	"time"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Pair is a self-signed certificate and its key, as PEM.
type Pair struct {
	Certificate, Key []byte
	Leaf             *x509.Certificate
}

// New returns a pair for these hosts and addresses, which expires after the lifetime.
func New(t testing.TB, lifetime time.Duration, names ...string) Pair {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	must.OK(t, err)
	template := &x509.Certificate{NotBefore: time.Now().Add(-24 * time.Hour), NotAfter: time.Now().Add(lifetime)}
	for _, name := range names {
		if address := net.ParseIP(name); address != nil {
			template.IPAddresses = append(template.IPAddresses, address)
		} else {
			template.DNSNames = append(template.DNSNames, name)
		}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	must.OK(t, err)
	leaf, err := x509.ParseCertificate(der)
	must.OK(t, err)
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	must.OK(t, err)
	return Pair{
		Certificate: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}),
		Key:         pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}),
		Leaf:        leaf,
	}
}

// Write stores the pair in two files.
func (p Pair) Write(t testing.TB, certFile, keyFile string) {
	must.OK(t, os.WriteFile(certFile, p.Certificate, 0o600))
	must.OK(t, os.WriteFile(keyFile, p.Key, 0o600))
}

// Roots trusts the pairs and nothing else.
func Roots(pairs ...Pair) *x509.CertPool {
	roots := x509.NewCertPool()
	for _, p := range pairs {
		roots.AddCert(p.Leaf)
	}
	return roots
}
