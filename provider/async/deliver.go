package async

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/async/storage"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/decide/retry"
	"github.com/faas-caravan/faas-caravan/provider/internal/pace"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	// shortReply is how much is kept of a reply that goes to no callback, or that is kept beside its request.
	shortReply = 64 << 10
	// keptAttempts and maxErrorLength bound a call's history.
	keptAttempts   = 20
	maxErrorLength = 200
)

// deliver makes one attempt at the function, and moves the call to its next stage.
func (j *job) deliver() error {
	call := j.call
	reply := &replyBuffer{job: j, limit: shortReply}
	if call.CallbackURL != "" {
		reply.limit = j.maxBody()
	}
	var settings spec.Async
	outcome, err := j.callFunction(j.taking, func() (err error) {
		settings, err = j.settings(j.ctx, call.Submitted)
		return err
	}, proxy.Local{Function: call.Function, Caller: call.Caller, Path: call.Path, Header: call.Request.Header, Body: call.Request.Body, Reply: reply.start})
	call.Deliveries.Allowed = settings.Retry.Attempts
	switch {
	case j.ctx.Err() != nil, errors.Is(err, proxy.ErrNotRun):
		return proxy.ErrNotRun
	case errors.Is(err, orchestrators.ErrNotFound):
		fail(call, http.StatusNotFound, "the function was deleted")
		return nil
	case err != nil:
		fail(call, http.StatusBadRequest, err.Error())
		return nil
	}

	record(&call.Deliveries, outcome)
	call.Status, call.Reply, call.Truncated = outcome.Status, storage.Content{Header: outcome.Header, Body: reply.body}, reply.truncated
	if outcome.Failure != "" {
		call.Reply, call.Truncated = storage.Content{}, false
		if call.Status == http.StatusBadGateway {
			call.Status = http.StatusServiceUnavailable // as OpenFaaS reports a transport error
		}
	}
	switch answer := answerOf(outcome); {
	case retry.Wanted(settings.Retry, answer):
		if later(call, &call.Deliveries, settings.Retry, answer, storage.Deliver, storage.DeliverLater) {
			call.Status, call.Reply, call.Truncated = 0, storage.Content{}, false
		} else {
			fail(call, call.Status, fmt.Sprintf("attempt %d of %d got %s", call.Deliveries.Failed, call.Deliveries.Allowed, describe(outcome)))
		}
	case reply.truncated && call.CallbackURL != "":
		call.Reply, call.Truncated = storage.Content{}, false
		fail(call, http.StatusBadGateway, fmt.Sprintf("the reply is larger than the limit for a callback, %d bytes", reply.limit))
	default:
		call.Path, call.Request, call.Stage = "", storage.Content{}, storage.Done
		if call.CallbackURL != "" {
			call.Stage = storage.CallBack
		}
	}
	return nil
}

// callFunction waits until a replica has taken the call, or exists says that the function
// is gone or closed to it. It returns proxy.ErrNotRun only when waiting or the job has ended.
func (j *job) callFunction(waiting context.Context, exists func() error, local proxy.Local) (proxy.Outcome, error) {
	local.Withdraw = waiting
	for waiting.Err() == nil {
		switch err := exists(); {
		case errors.Is(err, orchestrators.ErrNotFound), errors.Is(err, errPrivateCallback):
			return proxy.Outcome{}, err
		case err == nil:
			local.Claim = j.config.Budget.Claim(&j.callMemory)
			outcome, err := j.config.Proxy.Call(j.ctx, local)
			local.Claim.Reset(&j.callMemory, 0)
			if !errors.Is(err, proxy.ErrNotRun) {
				return outcome, err
			}
		}
		if !pace.Sleep(j.ctx, pause) {
			break
		}
	}
	return proxy.Outcome{}, proxy.ErrNotRun
}

// later counts a failed attempt and moves the call toward the next, unless there is none.
func later(call *storage.Call, tries *storage.Tries, policy spec.Retry, answer retry.Answer, now, delayed storage.Stage) bool {
	if tries.Failed++; tries.Failed >= policy.Attempts {
		return false
	}
	call.Stage = now
	at := time.Now().UTC()
	if wait := retry.Wait(policy, tries.Failed, answer, at); wait > 0 {
		call.Stage, call.Due = delayed, at.Add(wait)
	}
	return true
}

// fail ends the function's part of a call. The request is kept for a retry by hand.
func fail(call *storage.Call, status int, why string) {
	call.Stage, call.Status, call.Failure = storage.Failed, status, why
	if len(call.Reply.Body) > shortReply {
		call.Reply.Body, call.Truncated = call.Reply.Body[:shortReply], true
	}
	if call.CallbackURL != "" {
		call.Stage = storage.CallBack
	}
}

func record(tries *storage.Tries, outcome proxy.Outcome) {
	tries.Last = append(tries.Last[max(0, len(tries.Last)+1-keptAttempts):], report.Attempt{
		At: outcome.Sent.UTC(), Seconds: time.Since(outcome.Sent).Round(time.Microsecond).Seconds(), Status: outcome.Status, Error: shorten(outcome.Failure),
	})
}

func answerOf(outcome proxy.Outcome) retry.Answer {
	if outcome.Status < http.StatusBadRequest && outcome.Failure == "" {
		return retry.Answer{Status: outcome.Status}
	}
	return retry.Answer{
		Status: outcome.Status, RetryAfter: headerValue(outcome.Header, "Retry-After"),
		Internal: outcome.Failure != "" || headerValue(outcome.Header, "X-OpenFaaS-Internal") != "",
	}
}

func describe(outcome proxy.Outcome) string {
	if outcome.Failure != "" {
		return "no reply: " + shorten(outcome.Failure)
	}
	return fmt.Sprintf("status %d", outcome.Status)
}

func shorten(text string) string {
	return strings.ToValidUTF8(text[:min(len(text), maxErrorLength)], "")
}

// replyBuffer keeps a reply's body up to a limit, and drops the rest.
type replyBuffer struct {
	job       *job
	limit     int
	room      int // the most that this reply can bring
	body      []byte
	truncated bool
}

func (b *replyBuffer) start(length int) io.Writer {
	b.job.replyClaim.Reset(&b.job.replyMemory, 0)
	b.body, b.truncated, b.room = nil, false, b.limit
	if length >= 0 {
		b.room = min(b.limit, length)
	}
	return b
}

// Write waits for all of a large reply's memory at once, so that replies never wait for each other's rest.
func (b *replyBuffer) Write(p []byte) (int, error) {
	keep := min(len(p), b.room-len(b.body))
	b.truncated = b.truncated || keep < len(p)
	if size := len(b.body) + keep; size <= shortReply {
		b.job.callClaim.Add(Copies * keep)
	} else if len(b.body) <= shortReply {
		if err := b.job.replyClaim.Await(b.job.ctx, Copies*b.room); err != nil {
			return 0, err
		}
	}
	b.body = append(b.body, p[:keep]...)
	return len(p), nil
}
