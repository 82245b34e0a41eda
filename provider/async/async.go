// Package async stores calls in JetStream, delivers them, and sends their callbacks.
package async

import (
	"context"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// ErrNoQueue is the error of every method while queue_url is empty. Like a queue
// that does not answer, it is an orchestrators.ErrUnavailable.
var ErrNoQueue = orchestrators.Errorf(orchestrators.ErrUnavailable, "this provider has no queue: set queue_url")

// Queue is a provider's side of the queue.
type Queue struct{}

// Submission is a call to queue.
type Submission struct {
	// ID becomes X-Call-Id.
	ID       string
	Function spec.ID
	// Path is the sub-path and query. It is empty, or starts with / or ?.
	Path string
	// Header holds lines of the form "Name: value", each ended by CRLF.
	Header string
	Body   []byte
}

// Problem returns why the queue cannot be used now, or nil. It answers from memory.
func (q *Queue) Problem() error { return ErrNoQueue }

// SubmitOnce returns once the call is on disk. It does nothing if any provider has
// submitted that ID in the last ten minutes, or a call with that ID is still kept.
func (q *Queue) SubmitOnce(ctx context.Context, s Submission) error { return ErrNoQueue }

// Unfinished reports whether the function's call is waiting, running, or waiting for another attempt.
func (q *Queue) Unfinished(ctx context.Context, function spec.ID, id string) (bool, error) {
	return false, ErrNoQueue
}

// Get reads a small value that all providers share. An absent key has version 0.
// A key is made of letters, digits, dashes, underscores and inner dots.
func (q *Queue) Get(ctx context.Context, key string) (value []byte, version uint64, err error) {
	return nil, 0, ErrNoQueue
}

// Swap writes a value if the key still has that version, and else returns an orchestrators.ErrConflict.
func (q *Queue) Swap(ctx context.Context, key string, value []byte, version uint64) (newVersion uint64, err error) {
	return 0, ErrNoQueue
}

// Keys lists the keys that have a value.
func (q *Queue) Keys(ctx context.Context) ([]string, error) { return nil, ErrNoQueue }

// Delete removes a key's value, if it has one.
func (q *Queue) Delete(ctx context.Context, key string) error { return ErrNoQueue }
