// Package queue runs the NATS JetStream server that holds async calls. It knows
// nothing of calls: the providers make the streams.
package queue

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/nats-io/nats-server/v2/server"
)

const (
	// MaxPayload bounds a message with its headers. JetStream stores none larger.
	MaxPayload = 32 << 20
	// AnyPort asks for a free port.
	AnyPort = server.RANDOM_PORT

	startTimeout = 10 * time.Minute // a large store is checked before the port opens
)

// Config is what a Server needs.
type Config struct {
	// Host is the address to listen on. Empty means all.
	Host string
	Port int
	// Dir holds the store.
	Dir string
	// Token is required of clients, unless it is empty.
	Token string
	// MaxDisk bounds the store, in bytes. Zero means three quarters of the free space.
	MaxDisk int64
	Logger  hclog.Logger
}

// Server is a running queue.
type Server struct {
	nats *server.Server
}

// Start returns once the server takes connections.
func Start(config Config) (*Server, error) {
	nats, err := server.NewServer(&server.Options{
		Host: config.Host, Port: config.Port, Authorization: config.Token, NoSigs: true,
		MaxPayload: MaxPayload, MaxPending: 4 * MaxPayload,
		JetStream: true, StoreDir: config.Dir, JetStreamMaxStore: cmp.Or(config.MaxDisk, -1), DisableJetStreamBanner: true,
		SyncAlways: true, // or a call could be lost for two minutes after its 202
	})
	if err != nil {
		return nil, fmt.Errorf("cannot start the queue: %w", err)
	}
	log := newLog(config.Logger)
	nats.SetLogger(log, false, false)
	nats.Start()
	for deadline := time.Now().Add(startTimeout); !nats.ReadyForConnections(50 * time.Millisecond); {
		select {
		case err = <-log.fatal:
		default:
			if time.Now().Before(deadline) {
				continue
			}
			err = errors.New("it did not open its port")
		}
		nats.Shutdown()
		return nil, fmt.Errorf("cannot start the queue: %w", err)
	}
	return &Server{nats: nats}, nil
}

// URL is where clients connect.
func (s *Server) URL() string { return s.nats.ClientURL() }

// Stop closes the connections and the store. It may be called again.
func (s *Server) Stop() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}
