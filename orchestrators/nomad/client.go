package nomad

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/hashicorp/nomad/api"
	"golang.org/x/sync/errgroup"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/observe"
)

// An agent takes 100 connections from one address. These leave room for a
// second provider on the same host, and for the operator.
const (
	readConnections  = 12
	writeConnections = 8
	logConnections   = 8
	statsConnections = 6
	// watchConnections serves two watches, so that a new one need not wait for the last to close.
	watchConnections = 6
	// parallelReads leaves connections for other callers while one reads in bulk.
	parallelReads = 8

	requestTimeout = 15 * time.Second
)

// clients has a pool of connections for each kind of work, so that none can starve another.
type clients struct{ reads, writes, logs, stats, watches *api.Client }

func parseAddress(text string) (*url.URL, error) {
	address, err := url.Parse(strings.TrimSpace(text))
	if err == nil {
		overTCP := (address.Scheme == "http" || address.Scheme == "https") && address.Host != ""
		if overTCP || address.Scheme == "unix" && address.Path != "" {
			return address, nil
		}
	}
	return nil, orchestrators.Invalid("NOMAD_ADDR is not an address: write it as http://HOST:4646, https://HOST:4646 or unix:///PATH")
}

func newClients(settings *api.Config, address *url.URL, report func(error)) (clients, error) {
	dialer := &net.Dialer{Timeout: 5 * time.Second}
	base := &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     &tls.Config{MinVersion: tls.VersionTLS12},
		TLSHandshakeTimeout: dialer.Timeout,
		IdleConnTimeout:     90 * time.Second,
		DisableCompression:  true,
	}
	if address.Scheme == "unix" {
		base.DialContext = func(ctx context.Context, _, _ string) (net.Conn, error) {
			return dialer.DialContext(ctx, "unix", address.Path)
		}
	}
	if err := api.ConfigureTLS(&http.Client{Transport: base}, settings.TLSConfig); err != nil {
		return clients{}, orchestrators.Invalid("check NOMAD_CACERT, NOMAD_CAPATH, NOMAD_CLIENT_CERT and NOMAD_CLIENT_KEY: %w", err)
	}

	var failure error
	pool := func(connections int, timeout time.Duration) *api.Client {
		transport := base.Clone()
		transport.MaxConnsPerHost, transport.MaxIdleConnsPerHost = connections, connections
		own := *settings
		own.Address = address.String()
		own.HttpClient = &http.Client{Transport: observe.Transport{Next: uncompressed{transport}, Report: report}, Timeout: timeout}
		client, err := api.NewClient(&own)
		failure = errors.Join(failure, err)
		return client
	}
	all := clients{
		reads:   pool(readConnections, requestTimeout),
		writes:  pool(writeConnections, requestTimeout),
		logs:    pool(logConnections, requestTimeout),
		stats:   pool(statsConnections, requestTimeout),
		watches: pool(watchConnections, 0),
	}
	return all, failure
}

// uncompressed undoes the SDK's asking for gzip, which costs the server more than the bytes do.
type uncompressed struct{ next http.RoundTripper }

func (u uncompressed) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	request.Header.Del("Accept-Encoding")
	return u.next.RoundTrip(request)
}

// get reads one endpoint. The SDK's typed calls lack some fields, parameters
// and contexts, and take any 404 for a missing variable.
func get[T any](ctx context.Context, client *api.Client, path string, options *api.QueryOptions) (T, error) {
	var result T
	_, err := client.Raw().Query(path, &result, options.WithContext(ctx))
	return result, err
}

func writeOptions(ctx context.Context) *api.WriteOptions {
	return new(api.WriteOptions).WithContext(ctx)
}

// inParallel calls read for each index below n, and returns the first error.
func inParallel(ctx context.Context, n int, read func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelReads)
	for i := range n {
		group.Go(func() error { return read(ctx, i) })
	}
	return group.Wait()
}
