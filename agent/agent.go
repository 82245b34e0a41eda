// Package agent tells providers what the containers of one Swarm node use, and
// which of them ran out of memory. It only reads files.
package agent

import (
	"context"
	"crypto/subtle"
	"encoding/json"
	"net"
	"net/http"
	"time"

	"github.com/hashicorp/go-hclog"
	"golang.org/x/net/netutil"

	"github.com/faas-caravan/faas-caravan/agent/protocol"
)

const maxConnections = 128

// Config is an agent's settings.
type Config struct {
	// CgroupDir is where the host's /sys/fs/cgroup is mounted.
	CgroupDir string
	// VMStatFile is /proc/vmstat, which is the host's in every container.
	VMStatFile string
	// Key is what a provider must send.
	Key    string
	Logger hclog.Logger
}

// Run answers on the listener until ctx ends.
func Run(ctx context.Context, config Config, listener net.Listener) error {
	defer listener.Close()
	n, err := openNode(config, time.Now())
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	changed, err := watchDirs(ctx, n.parentDirs())
	if err != nil {
		return err
	}
	server := &http.Server{
		Handler: handler(n, config.Key), ReadTimeout: 5 * time.Second, WriteTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 4 << 10,
		ErrorLog: config.Logger.StandardLogger(&hclog.StandardLoggerOptions{ForceLevel: hclog.Debug}),
	}
	defer server.Close()
	config.Logger.Info("ready", "address", listener.Addr(), "cgroups", n.cgroups, "containers", len(n.running))
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(netutil.LimitListener(listener, maxConnections)) }()

	ticks := time.NewTicker(tickInterval)
	defer ticks.Stop()
	for err == nil {
		select {
		case <-ctx.Done():
			return nil
		case err = <-stopped:
		case <-changed:
			err = n.takeChange(time.Now())
		case <-ticks.C:
			err = n.tick(time.Now())
		}
	}
	return err
}

func handler(n *node, key string) http.Handler {
	routes := http.NewServeMux()
	routes.Handle("POST "+protocol.UsagePath, answer(n.usage))
	routes.Handle("POST "+protocol.KillsPath, answer(n.kills))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/healthz":
		case subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), []byte("Bearer "+key)) == 1:
			routes.ServeHTTP(w, r)
		default:
			w.Header().Set("Connection", "close")
			http.Error(w, "only providers may ask", http.StatusUnauthorized)
		}
	})
}

func answer[T any](about func(now time.Time, ids []string) (map[string]T, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var ids []string
		if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, protocol.MaxBytes)).Decode(&ids); err != nil {
			http.Error(w, "send a list of containers' IDs: "+err.Error(), http.StatusBadRequest)
			return
		}
		found, err := about(time.Now(), ids)
		if err != nil {
			http.Error(w, err.Error(), http.StatusInternalServerError)
			return
		}
		_ = json.NewEncoder(w).Encode(found)
	}
}
