package queue

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
)

const (
	moveTimeout = 30 * time.Minute // for one stream
	stepTimeout = 20 * time.Second // for one request
)

// moveIn copies a single queue's streams into the cluster, and then removes its store.
func moveIn(ctx context.Context, config Config, cluster jetstream.JetStream) error {
	moved := config.singleStore() + ".moved"
	if exists(config.singleStore()) {
		if err := copyStreams(ctx, config, cluster); err != nil {
			return err
		}
		// A store that was half removed must never be copied over the whole one.
		if err := os.Rename(config.singleStore(), moved); err != nil {
			return err
		}
	}
	return os.RemoveAll(moved)
}

func copyStreams(ctx context.Context, config Config, cluster jetstream.JetStream) error {
	config.Peers = nil
	single, err := startPrivate(config)
	if err != nil {
		return err
	}
	defer single.close()
	streams := single.js.StreamNames(ctx)
	var names []string
	for name := range streams.Name() {
		names = append(names, name)
	}
	if err := streams.Err(); err != nil {
		return err
	}
	for _, name := range names {
		if err := copyStream(ctx, name, single.js.Conn(), cluster); err != nil {
			return fmt.Errorf("move the stream %s: %w", name, err)
		}
		config.Logger.Info("moved to three replicas", "stream", name)
	}
	return nil
}

// copyStream uses NATS's backup and restore, which keep sequence numbers and consumers. nats.go has no call for them.
func copyStream(ctx context.Context, name string, from *nats.Conn, to jetstream.JetStream) error {
	if err := to.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	chunks, err := from.SubscribeSync(nats.NewInbox())
	if err != nil {
		return err
	}
	var backup server.JSApiStreamSnapshotResponse
	if err := ask(ctx, from, fmt.Sprintf(server.JSApiStreamSnapshotT, name), server.JSApiStreamSnapshotRequest{DeliverSubject: chunks.Subject}, &backup); err != nil {
		return err
	}
	backup.Config.Replicas = replicas
	var restore server.JSApiStreamRestoreResponse
	if err := ask(ctx, to.Conn(), fmt.Sprintf(server.JSApiStreamRestoreT, name), server.JSApiStreamRestoreRequest{Config: *backup.Config, State: *backup.State}, &restore); err != nil {
		return err
	}
	for {
		chunk, err := chunks.NextMsg(stepTimeout)
		if err != nil {
			return err
		}
		if len(chunk.Data) == 0 {
			break
		}
		if _, err := deliver(ctx, to.Conn(), restore.DeliverSubject, chunk.Data); err != nil {
			return err
		}
		if chunk.Reply != "" {
			if err := chunk.Respond(nil); err != nil {
				return err
			}
		}
	}
	// An empty message ends the restore.
	reply, err := to.Conn().RequestWithContext(ctx, restore.DeliverSubject, nil)
	if err == nil {
		err = decode(reply, new(server.JSApiStreamCreateResponse))
	}
	if err != nil {
		return err
	}
	return waitFilled(ctx, to.Conn(), name, backup.State.LastSeq)
}

// deliver waits for a listener, since word of another replica's subscription can come after its reply.
func deliver(ctx context.Context, conn *nats.Conn, subject string, body []byte) (*nats.Msg, error) {
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	for {
		reply, err := conn.RequestWithContext(ctx, subject, body)
		if !errors.Is(err, nats.ErrNoResponders) {
			return reply, err
		}
		time.Sleep(20 * time.Millisecond)
	}
}

type apiResponse interface{ ToError() error }

func ask[Request any](ctx context.Context, conn *nats.Conn, subject string, request Request, response apiResponse) error {
	body, err := json.Marshal(request)
	if err != nil {
		return err
	}
	reply, err := deliver(ctx, conn, subject, body)
	if err != nil {
		return err
	}
	return decode(reply, response)
}

func decode(reply *nats.Msg, response apiResponse) error {
	if err := json.Unmarshal(reply.Data, response); err != nil {
		return err
	}
	return response.ToError()
}
