// Package builder is the service of `faas-caravan builder`: OpenFaaS's Function Builder API over BuildKit.
package builder

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/go-hclog"

	"github.com/faas-caravan/faas-caravan/builder/buildkit"
	"github.com/faas-caravan/faas-caravan/builder/registry"
)

// Config is the builder's settings.
type Config struct {
	// SecretDir holds payload-secret, and may hold build-secrets-key.
	SecretDir string
	// Dir holds requests while they are built. Its disk is the one that MinFreeDisk guards.
	Dir             string
	DockerConfigDir string
	Allowed         registry.Allowed
	Insecure        []string

	MaxContext, MaxCache, MinFreeDisk int64
	MaxBuilds                         int
	Timeout, Wait                     time.Duration

	Logger hclog.Logger
}

// BuildKit is a buildkit.Engine or a buildkit.Daemon.
type BuildKit interface {
	Check(context.Context) error
	Build(context.Context, buildkit.Build) error
	Prune(ctx context.Context, keep int64) error
}

// Builder serves builds.
type Builder struct {
	config  Config
	kit     BuildKit
	keys    keys
	metrics *metrics
	turns   *turns
	disk    *disk

	unverified              unverified
	requests, stored, files atomic.Int64 // that are open, their bytes in Dir, and the files of their contexts
}

var errStopping = errors.New("the builder is stopping: try again")

// New reads the keys and checks the directory.
func New(config Config, kit BuildKit) (*Builder, error) {
	keys, err := readKeys(config.SecretDir)
	if err != nil {
		return nil, err
	}
	if _, err := registry.ReadLogins(config.DockerConfigDir); err != nil {
		return nil, err
	}
	probe, err := namelessFile(config.Dir)
	if err != nil {
		return nil, fmt.Errorf("cannot write to build_dir as user %d: %w", os.Getuid(), err)
	}
	return &Builder{
		config: config, kit: kit, keys: keys, metrics: newMetrics(), turns: newTurns(config.MaxBuilds), disk: newDisk(config, kit),
		unverified: unverified{open: map[netip.Addr]int{}},
	}, probe.Close()
}

// Run serves builds on api, and metrics on side, until the context ends. Builds that are running then fail, and their callers are told.
func (b *Builder) Run(ctx context.Context, api, side net.Listener) error {
	running, stop := context.WithCancelCause(context.WithoutCancel(ctx))
	var background sync.WaitGroup
	background.Go(func() { b.disk.trimCache(running) })

	builds, monitoring := http.NewServeMux(), http.NewServeMux()
	builds.HandleFunc("POST /build", b.serveBuild)
	builds.HandleFunc("GET /publickey", b.keys.servePublic)
	builds.HandleFunc("GET /healthz", b.serveHealth)
	monitoring.HandleFunc("GET /healthz", b.serveHealth)
	monitoring.Handle("GET /metrics", b.metrics.handler)

	failed := make(chan error, 2)
	serve := func(listener net.Listener, routes http.Handler) *http.Server {
		server := &http.Server{
			Handler: routes, BaseContext: func(net.Listener) context.Context { return running },
			ReadTimeout: stallTimeout, MaxHeaderBytes: 16 << 10, ErrorLog: b.config.Logger.StandardLogger(nil),
		}
		go func() { failed <- server.Serve(listener) }()
		return server
	}
	servers := []*http.Server{serve(api, builds), serve(side, monitoring)}
	b.config.Logger.Info("the builder is serving", "address", api.Addr(), "allowed_images", b.config.Allowed)

	var err error
	select {
	case <-ctx.Done():
		b.config.Logger.Info("stopping")
	case err = <-failed:
	}
	stop(errStopping)
	verdicts, cancel := context.WithTimeout(context.WithoutCancel(ctx), 8*time.Second)
	defer cancel()
	for _, server := range servers {
		if server.Shutdown(verdicts) != nil {
			_ = server.Close()
		}
	}
	background.Wait()
	return err
}

func (b *Builder) serveHealth(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 4*time.Second)
	defer cancel()
	if err := b.kit.Check(ctx); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
