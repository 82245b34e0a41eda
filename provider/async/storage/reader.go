package storage

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
)

const (
	maxPull = 64
	// pullWait is how long a request for calls stands at the server.
	pullWait = 2 * time.Second
)

var (
	// ErrTooLarge means that the lane's next call needs more bytes than were offered.
	ErrTooLarge = errors.New("the next call is larger")
	// ErrLaneClosed means that the lane has to be opened again.
	ErrLaneClosed = errors.New("the lane has no consumer")
)

// Reader takes calls from one lane, for one goroutine. It makes its own pull requests:
// those of nats.go cannot both bound the bytes and tell that the next call is larger.
type Reader struct {
	store    *Store
	lane     Lane
	inbox    string
	sub      *nats.Subscription
	messages chan *nats.Msg
	pulls    int
}

// NewReader needs a lane that is open by the time of the first Take.
func (s *Store) NewReader(lane Lane) (*Reader, error) {
	r := &Reader{store: s, lane: lane, inbox: s.conn.NewInbox() + ".", messages: make(chan *nats.Msg, 4*maxPull)}
	var err error
	r.sub, err = s.conn.ChanSubscribe(r.inbox+"*", r.messages)
	return r, unavailable(err)
}

// Take passes on calls of at most that many bytes in all, as they come. With wait it
// goes on for a moment; otherwise it takes only those that are there.
func (r *Reader) Take(ctx context.Context, bytes int, wait bool, each func(*Taken)) (count int, err error) {
	how := `"no_wait":true`
	if wait {
		how = fmt.Sprintf(`"expires":%d`, pullWait)
	}
	r.pulls++
	reply := r.inbox + strconv.Itoa(r.pulls)
	subject := "$JS.API.CONSUMER.MSG.NEXT." + r.store.work.config.Name + "." + r.lane.consumer()
	if err := r.store.conn.PublishRequest(subject, reply, fmt.Appendf(nil, `{"batch":%d,"max_bytes":%d,%s}`, maxPull, bytes, how)); err != nil {
		return 0, unavailable(err)
	}
	for silence := time.After(pullWait + time.Second); count < maxPull; {
		select {
		case <-ctx.Done():
			return count, ctx.Err()
		case <-silence:
			return count, ErrLaneClosed
		case message := <-r.messages:
			if message.Subject == reply {
				return count, pullEnd(message.Header, count)
			}
			if info, err := message.Metadata(); err == nil {
				count++
				each(&Taken{Sequence: info.Sequence.Stream, Again: info.NumDelivered > 1, stored: info.Timestamp, lane: r.lane, message: message})
			}
		}
	}
	return count, nil
}

func pullEnd(header nats.Header, count int) error {
	status, description := header.Get("Status"), header.Get("Description")
	switch {
	case strings.Contains(description, "Exceeds MaxBytes") && count == 0:
		return ErrTooLarge
	case status == "404", status == "408", strings.Contains(description, "Exceeds MaxBytes"), description == "Batch Completed":
		return nil
	}
	return ErrLaneClosed
}

// Close gives back the calls that were on their way.
func (r *Reader) Close() {
	closed := r.sub.StatusChanged(nats.SubscriptionClosed)
	if r.store.conn.IsConnected() && r.sub.Drain() == nil {
		select {
		case <-closed:
		case <-time.After(time.Second):
		}
	}
	_ = r.sub.Unsubscribe()
	for len(r.messages) > 0 {
		_ = (<-r.messages).Nak()
	}
}

// Taken is a call that this provider holds for one Lease. If what its methods
// send is lost, the lease ends and the call is handed out again.
type Taken struct {
	Sequence uint64
	// Again says that it has been handed out before.
	Again bool

	stored  time.Time
	lane    Lane
	message *nats.Msg
}

// Size is the message's, in bytes.
func (t *Taken) Size() int { return len(t.message.Data) }

// Call opens the message.
func (t *Taken) Call() (*Call, error) { return decode(t.lane, t.message.Data) }

// Renew starts the lease again.
func (t *Taken) Renew() { _ = t.message.InProgress() }

// GiveBack has the call handed out again after that time.
func (t *Taken) GiveBack(after time.Duration) { _ = t.message.NakWithDelay(after) }

// Acknowledge takes the call out of its lane, which frees its place. It may be repeated.
func (t *Taken) Acknowledge() { _ = t.message.Respond([]byte("+ACK")) }

// Finished is for a Trimmer, since an acknowledged message stays in the stream.
func (t *Taken) Finished() Finished {
	return Finished{sequence: t.Sequence, stored: t.stored, at: time.Now()}
}
