package async

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

const (
	// Copies is how often a body is in memory as it is stored: itself, in its message, and in the connection's buffer.
	Copies = 3

	maxIDLength = 256
	// maxChain ends the loop that a function makes if it answers with the X-Callback-Url that it was sent.
	maxChain = 100

	headerCallID      = "X-Call-Id"
	headerCallbackURL = "X-Callback-Url"
	headerChain       = "X-Caravan-Chain"
)

// The refusals that none of the kinds in package orchestrators describes.
var (
	ErrTooLarge = errors.New("the body is too large")
	// ErrFunctionFull and ErrQueueFull pass as calls end.
	ErrFunctionFull = errors.New("the function's queue is full")
	ErrQueueFull    = errors.New("the queue is full")
)

// Submission is a call to queue.
type Submission struct {
	// ID becomes X-Call-Id.
	ID       string
	Function spec.ID
	Caller   token.Caller
	// Name is the function as the caller spelt it, if there is a caller.
	Name string
	// Path is the sub-path and query. It is empty, or starts with / or ?.
	Path string
	// Header holds lines of the form "Name: value", each ended by CRLF.
	Header string
	// callbackUntrusted says that a function outside the namespace chose the callback's URL, so Caller does not vouch for it.
	callbackUntrusted bool
}

// Submit returns once the call is on disk. read is called only if all else is in
// order, and returns the body, or ErrTooLarge for one above the limit.
func (q *Queue) Submit(s Submission, read func(limit int) ([]byte, error)) error {
	call, err := q.admit(s)
	if err != nil {
		return err
	}
	if call.Request.Body, err = read(q.maxBody()); errors.Is(err, ErrTooLarge) {
		return fmt.Errorf("%w: the limit for an async call is %d bytes", ErrTooLarge, q.maxBody())
	} else if err != nil {
		return err
	}
	if err := q.reserve(call); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), storage.Timeout)
	defer cancel()
	return q.put(ctx, call)
}

// SubmitOnce is for the provider's own calls, and returns once one is on disk. It does nothing if any provider has
// submitted that ID in the last ten minutes, or a call with that ID is still kept.
func (q *Queue) SubmitOnce(ctx context.Context, s Submission) error {
	s.Caller = trusted("", s.Function)
	call, err := q.admit(s)
	if err != nil {
		return err
	}
	if earlier, err := q.store.Latest(ctx, s.Function, s.ID); earlier != nil || err != nil {
		return err
	}
	if err := q.reserve(call); err != nil {
		return err
	}
	return q.putOnce(ctx, call, s.Function.String()+" "+s.ID)
}

// Unfinished reports whether the function's call is waiting, running, or waiting for another attempt.
func (q *Queue) Unfinished(ctx context.Context, function spec.ID, id string) (bool, error) {
	if err := q.Problem(); err != nil {
		return false, err
	}
	latest, err := q.store.Latest(ctx, function, id)
	return latest != nil && latest.Stage.Delivering(), err
}

// admit checks all of a submission but its size.
func (q *Queue) admit(s Submission) (*storage.Call, error) {
	ctx, cancel := context.WithTimeout(context.Background(), storage.Timeout)
	defer cancel()
	// A provider takes calls a moment before it has reached the queue, as in every upgrade.
	for q.problem.Load() == &errConnecting && pace.Sleep(ctx, 10*time.Millisecond) {
	}
	if err := q.Problem(); err != nil {
		return nil, err
	}
	if len(s.ID) > maxIDLength || !utf8.ValidString(s.ID) {
		return nil, orchestrators.Invalid("%s must be UTF-8 text of at most %d bytes", headerCallID, maxIDLength)
	}
	caller, err := q.callerAt(ctx, s.Function, s.Caller)
	if err != nil {
		return nil, err
	}
	call := &storage.Call{
		Stage: storage.Deliver, Function: s.Function, ID: s.ID, Caller: caller, Name: cmp.Or(s.Name, s.Function.String()), Submitted: time.Now().UTC(),
		CallbackURL: headerValue(s.Header, headerCallbackURL), Path: s.Path, Request: storage.Content{Header: s.Header},
	}
	if headerValue(s.Header, headerCallID) == "" {
		call.Request.Header += headerLine(headerCallID, s.ID)
	}
	if headerValue(s.Header, "Host") == "" {
		call.Request.Header += headerLine("Host", "gateway")
	}
	if text := headerValue(s.Header, headerChain); text != "" {
		chain, err := strconv.ParseUint(text, 10, 16)
		if call.Chain = int(chain); err != nil || call.Chain > maxChain {
			return nil, orchestrators.Invalid("%s: at most %d callbacks in a row may each queue a call", headerChain, maxChain)
		}
	}
	if s.callbackUntrusted {
		s.Caller = token.Caller{}
	}
	if call.CallbackURL != "" {
		call.CallbackCaller, err = q.callbackCaller(ctx, call.CallbackURL, s.Caller)
	}
	return call, err
}

func (q *Queue) maxBody() int { return min(q.config.MaxBody, q.store.MaxBody()) }

// reserve counts a new call toward the limits, unless one is reached.
func (q *Queue) reserve(call *storage.Call) error {
	q.mu.Lock()
	defer q.mu.Unlock()
	backlog := q.survey.functions[call.Function]
	calls := backlog.Waiting + backlog.Running + backlog.Callbacks + q.added.calls[call.Function]
	size := int64(max(len(call.Request.Header)+len(call.Request.Body), storage.MinCallSize))
	room, maxBytes := q.config.Storage.MaxBytes-q.survey.Bytes-q.added.bytes, q.config.Storage.MaxBytes
	switch {
	case calls >= q.config.MaxCalls:
		q.resurvey.Raise()
		return fmt.Errorf("%w: it has %d unfinished calls", ErrFunctionFull, q.config.MaxCalls)
	case room <= 0:
		q.resurvey.Raise()
		return fmt.Errorf("%w: it holds %d bytes", ErrQueueFull, maxBytes)
	// JetStream does not count bytes by function, so this call's size stands for that of the others.
	case room < maxBytes/10 && int64(calls)*size > maxBytes/100:
		q.resurvey.Raise()
		return fmt.Errorf("%w: the last tenth of %d bytes is kept for functions with a small backlog", ErrFunctionFull, maxBytes)
	}
	q.added.calls[call.Function]++
	q.added.bytes += size
	return nil
}

// put stores a call in its stage.
func (q *Queue) put(ctx context.Context, call *storage.Call) error {
	return q.inLane(ctx, call, func() error { return q.store.Put(ctx, call) })
}

func (q *Queue) putOnce(ctx context.Context, call *storage.Call, name string) error {
	return q.inLane(ctx, call, func() error { return q.store.PutOnce(ctx, call, name) })
}

// inLane writes a call while its worker opens the lane. It waits for both, so that if this
// provider is then lost, the others' surveys find the call. Failing that, their sweeps do.
func (q *Queue) inLane(ctx context.Context, call *storage.Call, write func() error) error {
	if call.Stage.Ended() {
		return q.count(call, write())
	}
	w := q.workerOf(call.Lane())
	err := write()
	if err == nil && w.concurrency.Load() == 0 {
		_ = w.open(ctx)
	}
	return q.count(call, err)
}

func headerLine(name, value string) string { return name + ": " + value + "\r\n" }

// cutHeader splits a header's line. The last line may lack its CRLF.
func cutHeader(line string) (name, value string) {
	name, value, _ = strings.Cut(line, ":")
	return name, strings.TrimSpace(value)
}

// headerValue returns the first value of that name in a header's lines.
func headerValue(header, wanted string) string {
	for line := range strings.Lines(header) {
		if name, value := cutHeader(line); strings.EqualFold(name, wanted) {
			return value
		}
	}
	return ""
}
