package provider

import (
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/net/netutil"

	"github.com/faas-caravan/faas-caravan/provider/cluster/peers"
	"github.com/faas-caravan/faas-caravan/provider/serve/console/history"
)

const (
	sideIdleTimeout = 20 * time.Second
	sideConnections = 1024
)

// listenOnMetricsPort serves metrics_port, which unlike the main port is this
// process's own and stays open until its last call has ended.
func (p *Provider) listenOnMetricsPort() (io.Closer, error) {
	listener, err := p.config.Network.Listen(p.config.MetricsPort, false)
	if err != nil {
		return nil, fmt.Errorf("metrics_port: %w: choose a free port", err)
	}
	routes := http.NewServeMux()
	routes.Handle("GET /metrics", p.config.Metrics.Handler())
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) {
		if err := p.ready(); err != nil {
			http.Error(w, "the provider is not ready: "+err.Error(), http.StatusServiceUnavailable)
		}
	})
	routes.HandleFunc("GET "+peers.Prefix, func(w http.ResponseWriter, r *http.Request) {
		if s := p.serving.Load(); s != nil {
			s.peerHandler.ServeHTTP(w, r)
		} else {
			http.Error(w, "the provider is starting", http.StatusServiceUnavailable)
		}
	})
	routes.HandleFunc("GET "+history.Path, func(w http.ResponseWriter, r *http.Request) {
		if s := p.serving.Load(); s != nil && s.history != nil {
			s.peers.Guard(s.history).ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})
	side := &http.Server{
		Handler: routes, ReadTimeout: 5 * time.Second, WriteTimeout: 30 * time.Second, IdleTimeout: sideIdleTimeout, MaxHeaderBytes: 16 << 10,
		ErrorLog: p.config.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	go func() { _ = side.Serve(netutil.LimitListener(listener, sideConnections)) }()
	return side, nil
}
