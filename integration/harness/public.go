package harness

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"strings"
)

// publicPorts returns the public ports among a provider's settings, to be published.
func publicPorts(settings []string) (ports []string) {
	for _, setting := range settings {
		if name, port, _ := strings.Cut(setting, "="); name == "public_port" || name == "public_tls_port" {
			ports = append(ports, port+":"+port)
		}
	}
	return ports
}

// Visitor returns a client for whole URLs, whose every host is found at that port of the main node.
// It trusts only the roots, and connects anew for each request.
func (c *Cluster) Visitor(port string, roots *x509.CertPool) *Client {
	visitor := c.newClient("", "")
	visitor.HTTP.Transport = &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, c.Main.Address+":"+port)
		},
	}
	return visitor
}
