package queue

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// Server is a running NATS server.
type Server struct {
	nats *server.Server
}

// Start returns once the server takes connections. A process uses Run, which also looks after the store.
func Start(config Config) (*Server, error) {
	options, err := config.options()
	if err != nil {
		return nil, err
	}
	return start(options, newLog(config.Logger))
}

func start(options *server.Options, log *log) (*Server, error) {
	nats, err := server.NewServer(options)
	if err != nil {
		return nil, fmt.Errorf("cannot start the queue: %w", err)
	}
	nats.SetLogger(log, false, false)
	nats.Start()
	for !nats.ReadyForConnections(50 * time.Millisecond) {
		select {
		case err := <-log.fatal:
			nats.Shutdown()
			return nil, fmt.Errorf("cannot start the queue: %w", err)
		default:
		}
	}
	return &Server{nats: nats}, nil
}

// URL is where clients connect.
func (s *Server) URL() string { return s.nats.ClientURL() }

// check does not ask for a quorum: Swarm lets replicas find only those that are healthy.
func (s *Server) check() error {
	if health := s.nats.Healthz(&server.HealthzOptions{JSEnabledOnly: true}); health.Error != "" {
		return errors.New(health.Error)
	}
	return nil
}

// Stop closes the connections and the store. It may be called again.
func (s *Server) Stop() {
	s.nats.Shutdown()
	s.nats.WaitForShutdown()
}
