package provider

import (
	"context"
	"crypto/tls"
	"errors"
	"net/http"
	"net/netip"
	"sync"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/cluster/certificates"
	"github.com/faas-caravan/faas-caravan/provider/cluster/domains"
	"github.com/faas-caravan/faas-caravan/provider/cluster/store"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/public"
	"github.com/faas-caravan/faas-caravan/provider/serve/server"
)

// Public is the settings of the ports that serve functions' domains. A port of zero stays closed.
type Public struct {
	Port, TLSPort  int
	TrustedProxies public.Proxies
	// Own and ACME are where certificates come from. Either may be nil.
	Own  *certificates.Directory
	ACME *certificates.ACME
}

// sites is the functions' domains and their certificates.
type sites struct {
	*domains.Domains
	settings     Public
	certificates certificates.Certificates
}

func newSites(config Config, records *store.Store) *sites {
	s := &sites{Domains: domains.New(records, config.Logger), settings: config.Public}
	s.certificates.Own = config.Public.Own
	if acme := config.Public.ACME; acme != nil {
		s.certificates.Issued = certificates.NewIssued(*acme, records, s.Hosts, config.Logger)
	}
	return s
}

// run follows the records and the operator's files until ctx ends.
func (s *sites) run(ctx context.Context) {
	var reloading sync.WaitGroup
	defer reloading.Wait()
	if own := s.certificates.Own; own != nil {
		reloading.Go(func() { own.Run(ctx) })
	}
	s.Run(ctx)
}

// renew orders certificates until ctx ends, which must be before the public ports close.
func (s *sites) renew(ctx context.Context) {
	if issued := s.certificates.Issued; issued != nil {
		issued.Renew(ctx, s.certificates.NeedsIssuing, s.Changed)
	}
}

// describe returns a function's domains with their certificates.
func (s *sites) describe(id spec.ID) []report.Domain {
	status := s.Status(id)
	for i, domain := range status {
		switch {
		case domain.Host == "":
		case s.settings.TLSPort != 0:
			status[i].Certificate = s.certificates.Status(domain.Host)
		case s.settings.Port == 0 && domain.Served:
			status[i].Served, status[i].Reason = false, "the provider has neither public_port nor public_tls_port"
		}
	}
	return status
}

func (s *sites) allCertificates() map[string]*report.Certificate {
	byHost := map[string]*report.Certificate{}
	if s.settings.TLSPort != 0 {
		for host := range s.Hosts() {
			byHost[host] = s.certificates.Status(host)
		}
	}
	return byHost
}

func (c *core) publicHandler() *public.Handler {
	settings := c.sites.settings
	handler := &public.Handler{Hosts: c.sites.Hosts, Call: c.proxy.ServePublic, Trusted: settings.TrustedProxies, TLSPort: settings.TLSPort}
	if issued := c.sites.certificates.Issued; issued != nil {
		handler.Challenge = issued.AnswerChallenge
	}
	return handler
}

func (p *Provider) publicPorts() (ports []server.Port) {
	settings := p.config.Public
	limited := func(caller netip.Addr) bool { return !settings.TrustedProxies.Contains(caller) }
	if settings.Port != 0 {
		ports = append(ports, server.Port{Setting: "public_port", Number: settings.Port, Handler: p.servePublic(false), Limited: limited})
	}
	if settings.TLSPort != 0 {
		ports = append(ports, server.Port{
			Setting: "public_tls_port", Number: settings.TLSPort, Handler: p.servePublic(true), Limited: limited,
			TLS: &tls.Config{GetCertificate: p.publicCertificate, NextProtos: []string{"http/1.1", certificates.ChallengeProtocol}},
		})
	}
	return ports
}

func (p *Provider) servePublic(overTLS bool) fasthttp.RequestHandler {
	return func(c *fasthttp.RequestCtx) {
		if s := p.serving.Load(); s != nil {
			s.public.Serve(c, overTLS)
			return
		}
		c.Error("starting\n", http.StatusServiceUnavailable)
		c.Response.Header.Set("Retry-After", "1")
		c.SetConnectionClose()
	}
}

func (p *Provider) publicCertificate(hello *tls.ClientHelloInfo) (*tls.Certificate, error) {
	if s := p.serving.Load(); s != nil {
		return s.sites.certificates.ForHandshake(hello)
	}
	return nil, errors.New("the provider is starting")
}
