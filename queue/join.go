package queue

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

// openStream is empty. Replica 1 makes it to say that providers may come in.
const openStream = "faas-caravan-queue-is-open"

var errAlreadyOpen = errors.New("the other replicas already have calls of their own")

func (c Config) joinedFile() string { return filepath.Join(c.replicaStore(), "joined") }

// join is a replica's first start. It meets the others with its port closed to
// providers, which would make empty streams before a single queue's had been
// moved in. Every step may be repeated after a crash.
func join(ctx context.Context, config Config, started func(*Server)) error {
	if exists(config.joinedFile()) {
		return nil
	}
	replica, err := startPrivate(config)
	if err != nil {
		return err
	}
	defer replica.close()
	started(replica.Server)
	if err := replica.answerFilled(config.Replica); err != nil {
		return err
	}

	for said := ""; ; {
		err := replica.open(ctx, config)
		if err == nil {
			return os.WriteFile(config.joinedFile(), nil, 0o600)
		} else if errors.Is(err, errAlreadyOpen) {
			return fmt.Errorf("%s holds a single queue, and %w: run it without queue_peers until its calls are done, then empty it", config.Dir, err)
		} else if err.Error() != said {
			said = err.Error()
			config.Logger.Info("waiting for all three replicas", "cause", err)
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(500 * time.Millisecond):
		}
	}
}

// private is a server that only this process uses.
type private struct {
	*Server
	js jetstream.JetStream
}

func startPrivate(config Config) (*private, error) {
	options, err := config.options()
	if err != nil {
		return nil, err
	}
	options.Host, options.Port = "127.0.0.1", server.RANDOM_PORT
	if options.Cluster.Host == "" && config.replicated() {
		options.Cluster.Host = server.DEFAULT_HOST // or it would follow Host
	}
	running, err := start(options, newLog(config.Logger))
	if err != nil {
		return nil, err
	}
	p := &private{Server: running}
	conn, err := nats.Connect("", nats.InProcessServer(running.nats), nats.Token(config.Token))
	if err == nil {
		p.js, err = jetstream.New(conn, jetstream.WithDefaultTimeout(2*time.Second))
	}
	if err != nil {
		running.Stop()
		return nil, err
	}
	return p, nil
}

func (p *private) close() {
	p.js.Conn().Close()
	p.Stop()
}

// open returns nil once the cluster is open to providers.
func (p *private) open(ctx context.Context, config Config) error {
	_, err := p.js.Stream(ctx, openStream)
	switch {
	case err == nil && exists(config.singleStore()):
		return errAlreadyOpen
	case config.Replica != 1 || !errors.Is(err, jetstream.ErrStreamNotFound):
		return err
	}
	if err := moveIn(ctx, config, p.js); err != nil {
		return err
	}
	_, err = p.js.CreateStream(ctx, jetstream.StreamConfig{Name: openStream, Replicas: replicas, MaxMsgs: 1})
	return err
}
