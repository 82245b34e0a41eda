package storage

import (
	"context"
	"encoding/json"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// answerWait is how long the providers have to answer, since their number is not known here.
const answerWait = 200 * time.Millisecond

// Question goes to every provider. It asks which calls they are working on.
type Question struct {
	// ID, and the parts of Function, narrow the question unless they are empty.
	ID       string  `json:"id,omitempty"`
	Function spec.ID `json:"function"`
	// Cancel also stops the calls with that ID.
	Cancel bool `json:"cancel,omitempty"`
}

// Answer has the provider answer each question with sequence numbers in the work stream.
func (s *Store) Answer(answer func(Question) []uint64) error {
	_, err := s.conn.Subscribe(s.prefix+"providers", func(message *nats.Msg) {
		var question Question
		if json.Unmarshal(message.Data, &question) == nil {
			data, _ := json.Marshal(answer(question))
			_ = message.Respond(data)
		}
	})
	return unavailable(err)
}

// Ask returns the answers of all providers together.
func (s *Store) Ask(ctx context.Context, question Question) ([]uint64, error) {
	answers, err := s.conn.SubscribeSync(s.conn.NewInbox())
	if err != nil {
		return nil, unavailable(err)
	}
	defer func() { _ = answers.Unsubscribe() }()
	data, _ := json.Marshal(question)
	if err := s.conn.PublishRequest(s.prefix+"providers", answers.Subject, data); err != nil {
		return nil, unavailable(err)
	}
	// This provider answers too, so the wait starts with the first answer.
	message, err := answers.NextMsgWithContext(ctx)
	if err != nil {
		return nil, unavailable(err)
	}
	ctx, cancel := context.WithTimeout(ctx, answerWait)
	defer cancel()
	var all []uint64
	for ; err == nil; message, err = answers.NextMsgWithContext(ctx) {
		var answer []uint64
		_ = json.Unmarshal(message.Data, &answer)
		all = append(all, answer...)
	}
	return all, nil
}
