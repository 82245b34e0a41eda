// Package certificates finds the certificate for each domain: the operator's own, or one from an ACME authority.
package certificates

import (
	"crypto/tls"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
)

// ChallengeProtocol is what an authority asks for in the handshake of a TLS-ALPN challenge.
const ChallengeProtocol = "acme-tls/1"

// handover leaves the operator most of the time to renew, and the authority enough to take over.
const handover = 3 * 24 * time.Hour

var errNoCertificate = errors.New("no certificate is for that name")

// Certificates joins the two sources, either of which may be nil.
type Certificates struct {
	Own    *Directory
	Issued *Issued
}

// ForHandshake is a tls.Config's GetCertificate. It never causes a certificate to be ordered.
func (c Certificates) ForHandshake(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	hello.ServerName = strings.ToLower(hello.ServerName)
	if c.Issued != nil && slices.Equal(hello.SupportedProtos, []string{ChallengeProtocol}) {
		return c.Issued.answerHandshake(hello)
	}
	if certificate, _ := c.find(hello.ServerName); certificate != nil {
		return certificate, nil
	}
	return nil, errNoCertificate
}

// Status describes a declared host's certificate.
func (c Certificates) Status(host string) *report.Certificate {
	certificate, problem := c.find(host)
	status := &report.Certificate{Error: problem}
	if certificate != nil {
		status.Expires = certificate.Leaf.NotAfter
	}
	return status
}

// NeedsIssuing reports whether the operator has no valid certificate for the host, or one that is about to expire.
func (c Certificates) NeedsIssuing(host string) bool {
	own := c.Own.find(host)
	return !valid(own) || time.Now().After(renewalTime(own)) && time.Until(own.Leaf.NotAfter) < handover
}

func (c Certificates) find(host string) (certificate *tls.Certificate, problem string) {
	own := c.Own.find(host)
	switch {
	case valid(own):
		return own, ""
	case c.Issued != nil:
		return c.Issued.find(host)
	case own != nil:
		return own, "it has expired or is not valid yet: replace it in public_cert_dir"
	}
	return nil, "public_cert_dir has no certificate with its key for this host: add one, or set acme_email"
}

func valid(certificate *tls.Certificate) bool {
	now := time.Now()
	return certificate != nil && now.After(certificate.Leaf.NotBefore) && now.Before(certificate.Leaf.NotAfter)
}
