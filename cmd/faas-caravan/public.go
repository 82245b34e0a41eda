package main

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net/mail"
	"net/netip"
	"net/url"
	"os"
	"strings"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"

	"github.com/faas-caravan/faas-caravan/provider"
	"github.com/faas-caravan/faas-caravan/provider/cluster/certificates"
	"github.com/faas-caravan/faas-caravan/provider/serve/public"
)

const leastStorageKey = 16

type publicSettings struct {
	PublicPort     optionalPort `env:"public_port" group:"Domains" placeholder:"PORT" help:"Serve the functions' domains, and nothing else, on this port."`
	PublicTLSPort  optionalPort `env:"public_tls_port" group:"Domains" placeholder:"PORT" help:"The same with TLS. public_port then redirects to it."`
	TrustedProxies networks     `env:"trusted_proxies" group:"Domains" placeholder:"LIST" help:"Addresses and ranges whose X-Forwarded headers are kept on the public ports."`
	PublicCertDir  string       `env:"public_cert_dir" group:"Domains" placeholder:"DIR" help:"A directory with your own certificates and their keys, as PEM."`
	ACMEEmail      string       `env:"acme_email" group:"Domains" placeholder:"ADDRESS" help:"Obtain certificates under this contact, and so accept the authority's terms."`
	ACMEDirectory  string       `env:"acme_directory" group:"Domains" placeholder:"URL" help:"The ACME authority. By default Let's Encrypt."`
	ACMECAFile     string       `env:"acme_ca_file" name:"acme-ca-file" group:"Domains" placeholder:"FILE" help:"The root that a private acme_directory is served with."`
	ACMEKeyFile    string       `env:"acme_storage_key_file" name:"acme-storage-key-file" group:"Domains" placeholder:"FILE" help:"The secret that stored keys are encrypted with. By default the password."`
}

// optionalPort may be empty, as a deploy file leaves a variable that is not set.
type optionalPort port

func (p *optionalPort) UnmarshalText(text []byte) error {
	if *p = 0; strings.TrimSpace(string(text)) == "" {
		return nil
	}
	return (*port)(p).UnmarshalText(text)
}

// networks is addresses and ranges, apart by commas or spaces.
type networks public.Proxies

func (n *networks) UnmarshalText(text []byte) error {
	*n = nil
	for entry := range strings.FieldsSeq(strings.ReplaceAll(string(text), ",", " ")) {
		prefix, err := netip.ParsePrefix(entry)
		if address, notOne := netip.ParseAddr(entry); notOne == nil {
			prefix, err = address.Prefix(address.BitLen())
		}
		if err != nil {
			return fmt.Errorf("%q is not an address or a range: write it like 10.0.0.5 or 10.0.0.0/24", entry)
		}
		if prefix = prefix.Masked(); prefix.Addr().Is4In6() {
			prefix = netip.PrefixFrom(prefix.Addr().Unmap(), prefix.Bits()-96)
		}
		*n = append(*n, prefix)
	}
	return nil
}

func (s *publicSettings) public(login *auth.BasicAuthCredentials, logger hclog.Logger) (settings provider.Public, err error) {
	settings = provider.Public{Port: int(s.PublicPort), TLSPort: int(s.PublicTLSPort), TrustedProxies: public.Proxies(s.TrustedProxies)}
	directory, email := strings.TrimSpace(s.PublicCertDir), strings.TrimSpace(s.ACMEEmail)
	switch hasSource := directory != "" || email != ""; {
	case hasSource && s.PublicTLSPort == 0:
		return settings, errors.New("acme_email and public_cert_dir are for public_tls_port: set that too")
	case !hasSource && s.PublicTLSPort != 0:
		return settings, errors.New("public_tls_port needs certificates: set acme_email, public_cert_dir or both")
	}
	if directory != "" {
		if settings.Own, err = certificates.OpenDirectory(directory, logger); err != nil {
			return settings, err
		}
	}
	if email != "" {
		settings.ACME, err = s.acme(email, login)
	}
	return settings, err
}

func (s *publicSettings) acme(email string, login *auth.BasicAuthCredentials) (*certificates.ACME, error) {
	contact, err := mail.ParseAddress(strings.TrimPrefix(email, "mailto:"))
	if err != nil {
		return nil, fmt.Errorf("acme_email: %q is not an email address", email)
	}
	acme := &certificates.ACME{Email: contact.Address, Directory: certificates.DefaultAuthority, HTTPPort: int(s.PublicPort), TLSPort: int(s.PublicTLSPort)}
	if directory := strings.TrimSpace(s.ACMEDirectory); directory != "" {
		parsed, err := url.Parse(directory)
		if err != nil || parsed.Host == "" || parsed.Scheme != "https" {
			return nil, fmt.Errorf("acme_directory: %q is not an HTTPS URL: write it like https://ca.example.com/directory", directory)
		}
		acme.Directory = parsed.String()
	}
	if file := strings.TrimSpace(s.ACMECAFile); file != "" {
		roots, err := certificates.ReadPEM(file)
		if err != nil {
			return nil, fmt.Errorf("acme_ca_file: %w", err)
		}
		if acme.Roots = x509.NewCertPool(); !acme.Roots.AppendCertsFromPEM(roots) {
			return nil, fmt.Errorf("acme_ca_file: %s holds no PEM certificate", file)
		}
	}
	acme.Secret, err = s.storageKey(login)
	return acme, err
}

func (s *publicSettings) storageKey(login *auth.BasicAuthCredentials) (string, error) {
	file := strings.TrimSpace(s.ACMEKeyFile)
	switch {
	case file == "" && login == nil:
		return "", errors.New("with basic_auth=false there is no password to encrypt certificates' keys with: set acme_storage_key_file")
	case file == "":
		return login.Password, nil
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("acme_storage_key_file: %w", err)
	}
	key := strings.TrimSpace(string(content))
	if len(key) < leastStorageKey {
		return "", fmt.Errorf("acme_storage_key_file: %s holds fewer than %d characters: fill it from openssl rand -hex 32", file, leastStorageKey)
	}
	return key, nil
}
