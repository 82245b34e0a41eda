package swarm

import (
	"errors"
	"net/http"

	"github.com/docker/docker/client"

	"github.com/faas-caravan/faas-caravan/orchestrators/internal/observe"
)

const idleConnections = 32

// withTransport keeps enough connections open for requests made side by side, and observes them.
func withTransport(report func(error)) client.Opt {
	return func(engine *client.Client) error {
		httpClient := engine.HTTPClient()
		transport := httpClient.Transport.(*http.Transport)
		transport.MaxIdleConns, transport.MaxIdleConnsPerHost = idleConnections, idleConnections
		httpClient.Transport = observe.Transport{Next: swapTransport{transport}, Report: report}
		// The SDK cannot see the TLS settings of a wrapped transport.
		scheme := "http"
		if transport.TLSClientConfig != nil {
			scheme = "https"
		}
		return errors.Join(client.WithScheme(scheme)(engine), client.WithHTTPClient(httpClient)(engine))
	}
}
