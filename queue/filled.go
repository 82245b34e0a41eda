package queue

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// A restore fills one replica, and NATS calls the others current while they are
// still catching up. So each is asked what its own store holds.

func filledSubject(replica int) string { return fmt.Sprint("faas-caravan-queue.filled.", replica) }

// answerFilled answers a stream's name with its last sequence number. A replica is filled in order.
func (p *private) answerFilled(replica int) error {
	_, err := p.js.Conn().Subscribe(filledSubject(replica), func(question *nats.Msg) {
		var answer string
		if account, err := p.nats.JszAccount(&server.JSzOptions{Account: server.DEFAULT_GLOBAL_ACCOUNT, Streams: true}); err == nil {
			for _, stream := range account.Streams {
				if stream.Name == string(question.Data) {
					answer = fmt.Sprint(stream.State.LastSeq)
				}
			}
		}
		_ = question.Respond([]byte(answer)) // it is asked again
	})
	return err
}

// waitFilled waits until every replica holds the whole stream.
func waitFilled(ctx context.Context, conn *nats.Conn, name string, last uint64) error {
	for replica := 1; replica <= replicas; {
		answer, err := deliver(ctx, conn, filledSubject(replica), []byte(name))
		if err != nil {
			return fmt.Errorf("ask replica %d: %w", replica, err)
		}
		if string(answer.Data) == fmt.Sprint(last) {
			replica++
		} else {
			time.Sleep(100 * time.Millisecond)
		}
	}
	return nil
}
