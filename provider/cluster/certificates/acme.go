package certificates

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"time"

	"github.com/caddyserver/certmagic"
	"go.uber.org/zap"
)

// DefaultAuthority is Let's Encrypt.
const DefaultAuthority = certmagic.LetsEncryptProductionCA

// ACME says where certificates come from, and how their keys are kept.
type ACME struct {
	Email, Directory string
	// Roots, if set, are trusted for the directory in place of the system's.
	Roots *x509.CertPool
	// Secret encrypts all that is stored.
	Secret string
	// HTTPPort and TLSPort are the open public ports. Without the first there are only TLS-ALPN challenges.
	HTTPPort, TLSPort int
}

// authority issues certificates.
type authority interface {
	// issue returns a new key and its chain, as PEM.
	issue(ctx context.Context, host string) ([]byte, error)
	// renewalTime returns when the authority would like a certificate replaced, which is at once if it is revoked.
	renewalTime(ctx context.Context, certificate *tls.Certificate) (time.Time, error)
	answerRequest(w http.ResponseWriter, r *http.Request) bool
	answerHandshake(hello *tls.ClientHelloInfo) (*tls.Certificate, error)
}

// acmeAuthority uses certmagic's issuer but not its manager, which stores a key and its
// certificate in separate writes, and keeps errors and waits from the other providers.
type acmeAuthority struct {
	config *certmagic.Config
	issuer *certmagic.ACMEIssuer
}

func newACMEAuthority(settings ACME, shared *storage) *acmeAuthority {
	a, quiet := new(acmeAuthority), zap.NewNop()
	// A config needs a cache. This one stays empty, so it needs no upkeep.
	cache := certmagic.NewCache(certmagic.CacheOptions{
		Logger: quiet, GetConfigForCert: func(certmagic.Certificate) (*certmagic.Config, error) { return a.config, nil },
	})
	cache.Stop()
	a.config = certmagic.New(cache, certmagic.Config{Storage: shared, Logger: quiet})
	// The issuer finds these ports taken, and leaves the challenges to whoever has them.
	a.issuer = certmagic.NewACMEIssuer(a.config, certmagic.ACMEIssuer{
		CA: settings.Directory, Email: settings.Email, Agreed: true, TrustedRoots: settings.Roots, Logger: quiet,
		AltHTTPPort: settings.HTTPPort, AltTLSALPNPort: settings.TLSPort, DisableHTTPChallenge: settings.HTTPPort == 0,
	})
	a.config.Issuers = []certmagic.Issuer{a.issuer}
	return a
}

func (a *acmeAuthority) issue(ctx context.Context, host string) ([]byte, error) {
	if err := a.issuer.PreCheck(ctx, []string{host}, false); err != nil {
		return nil, err
	}
	key, err := a.config.KeySource.GenerateKey()
	if err != nil {
		return nil, err
	}
	keyPEM, err := certmagic.PEMEncodePrivateKey(key)
	if err != nil {
		return nil, err
	}
	encoded, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{DNSNames: []string{host}}, key)
	if err != nil {
		return nil, err
	}
	request, err := x509.ParseCertificateRequest(encoded)
	if err != nil {
		return nil, err
	}
	issued, err := a.issuer.Issue(ctx, request)
	if err != nil {
		return nil, err
	}
	return append(keyPEM, issued.Certificate...), nil
}

func (a *acmeAuthority) renewalTime(ctx context.Context, certificate *tls.Certificate) (time.Time, error) {
	info, err := a.issuer.GetRenewalInfo(ctx, certmagic.Certificate{Certificate: *certificate})
	return info.SelectedTime, err
}

func (a *acmeAuthority) answerRequest(w http.ResponseWriter, r *http.Request) bool {
	return a.issuer.HandleHTTPChallenge(w, r)
}

func (a *acmeAuthority) answerHandshake(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	return a.config.GetCertificate(hello)
}
