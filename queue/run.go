package queue

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"
)

// Run serves until the context ends, with /healthz on healthPort.
func Run(ctx context.Context, config Config, healthPort int) error {
	unlock, err := lockStore(config)
	if err != nil {
		return err
	}
	defer unlock()

	listener, err := net.Listen("tcp", ":"+strconv.Itoa(healthPort))
	if err != nil {
		return fmt.Errorf("metrics_port: %w", err)
	}
	var current health
	routes := http.NewServeMux()
	routes.Handle("GET /healthz", &current)
	side := &http.Server{Handler: routes, ReadTimeout: 5 * time.Second, MaxHeaderBytes: 4 << 10}
	go func() { _ = side.Serve(listener) }() // it ends only by Close
	defer side.Close()

	if config.replicated() {
		if err := join(ctx, config, current.server.Store); ctx.Err() != nil {
			return nil
		} else if err != nil {
			return err
		}
	}
	server, err := Start(config)
	if err != nil {
		return err
	}
	defer server.Stop()
	current.server.Store(server)
	config.Logger.Info("the queue is serving", "port", config.Port, "dir", config.Dir, "replicas", max(1, len(config.Peers)))
	for {
		select {
		case <-ctx.Done():
			config.Logger.Info("stopping")
			return nil
		case <-time.After(time.Second):
			// NATS turns JetStream off for good when the disk is full. A restart is the way back.
			if !server.nats.JetStreamEnabled() {
				return fmt.Errorf("the store in %s has failed: see the log above, and whether its disk is full", config.Dir)
			}
		}
	}
}

// lockStore keeps a second process out, and refuses settings that would leave stored calls behind.
func lockStore(config Config) (unlock func(), err error) {
	if _, err := config.options(); err != nil {
		return nil, err
	}
	switch {
	case !config.replicated() && exists(config.replicaStore()) && !exists(config.singleStore()):
		return nil, fmt.Errorf("%s holds one of three replicas: set queue_peers again, or empty it to start a single queue with no calls", config.Dir)
	case config.replicated() && config.Replica != 1 && exists(config.singleStore()):
		return nil, fmt.Errorf("%s holds a single queue, whose calls only replica 1 can bring along: set queue_member=1 here", config.Dir)
	}
	lock := flock.New(filepath.Join(config.Dir, "lock"))
	locked := false
	if err = os.MkdirAll(config.Dir, 0o700); err == nil {
		locked, err = lock.TryLock()
	}
	if err != nil {
		return nil, fmt.Errorf("cannot write to queue_dir as user %d: %w", os.Getuid(), err)
	} else if !locked {
		return nil, fmt.Errorf("another queue is using %s", config.Dir)
	}
	return func() { _ = lock.Unlock() }, nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// health answers for the server that is running.
type health struct{ server atomic.Pointer[Server] }

func (h *health) ServeHTTP(w http.ResponseWriter, _ *http.Request) {
	if server := h.server.Load(); server == nil {
		http.Error(w, "the queue is opening its store", http.StatusServiceUnavailable)
	} else if err := server.check(); err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
	}
}
