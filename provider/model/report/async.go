package report

import "time"

// Backlog counts async calls: one function's, or all of an installation's. It is about a second old.
type Backlog struct {
	// Waiting calls have not been taken by a provider, or wait for their next attempt.
	Waiting int `json:"waiting"`
	// Running calls are with a provider: at a replica, or held for one.
	Running int `json:"running"`
	// Callbacks counts the calls that have run and whose callback is yet to be sent.
	Callbacks int `json:"callbacks"`
	// Failed counts the failed calls that are still kept.
	Failed int `json:"failed"`
	// Oldest is when the oldest waiting or running call was submitted.
	Oldest time.Time `json:"oldest,omitzero"`
}

// Queue is the state of an installation's queue.
type Queue struct {
	// Problem says why the queue cannot be used: none is set, or it does not answer.
	Problem string `json:"problem,omitempty"`
	Backlog
	// Bytes is the size of the calls that have not ended. At MaxBytes new ones are refused.
	Bytes    int64 `json:"bytes"`
	MaxBytes int64 `json:"maxBytes"`
	// Replicas is how many of the queue's servers hold each call.
	Replicas int `json:"replicas"`
}

// CallState is how far an async call has come.
type CallState string

// The states of an async call. The last three are final.
const (
	CallWaiting CallState = "waiting"
	CallRunning CallState = "running"
	// CallRetrying waits for the next attempt, at the function or at the callback.
	CallRetrying CallState = "retrying"
	// CallCallingBack has run, and its callback is yet to be sent.
	CallCallingBack CallState = "callback"
	// CallDone got a reply that is not retried, whatever its status, and its callback was taken.
	CallDone      CallState = "done"
	CallFailed    CallState = "failed"
	CallCancelled CallState = "cancelled"
)

// Ended reports whether nothing more will happen to a call by itself.
func (s CallState) Ended() bool { return s == CallDone || s == CallFailed || s == CallCancelled }

// Call is one async call.
type Call struct {
	ID          string    `json:"id"`
	Function    string    `json:"function"`
	Namespace   string    `json:"namespace"`
	State       CallState `json:"state"`
	SubmittedAt time.Time `json:"submittedAt"`
	// Reason says why it failed.
	Reason string `json:"reason,omitempty"`
	// NextAttemptAt is set while it is retrying.
	NextAttemptAt time.Time `json:"nextAttemptAt,omitzero"`
	// Attempts are those at the function, and Callbacks those at the callback's URL, oldest first.
	Attempts  []Attempt `json:"attempts,omitempty"`
	Callbacks []Attempt `json:"callbacks,omitempty"`
	// Request and Reply may hold secrets, and are given only when asked for.
	// A call that is done keeps only its reply.
	Request *Content `json:"request,omitempty"`
	Reply   *Content `json:"reply,omitempty"`
}

// Attempt is one delivery, or one try of a callback.
type Attempt struct {
	At      time.Time `json:"at"`
	Seconds float64   `json:"seconds"`
	// Status is 0 if there was no reply. Error then says why, as it does when the provider gave the status.
	Status int    `json:"status,omitempty"`
	Error  string `json:"error,omitempty"`
}

// Content is a stored request or reply.
type Content struct {
	// Path is a request's sub-path and query.
	Path string `json:"path,omitempty"`
	// Header holds lines of the form "Name: value", each ended by CRLF.
	Header string `json:"header"`
	Body   []byte `json:"body"`
	// Truncated says that Body is only the start of the body.
	Truncated bool `json:"truncated,omitempty"`
}
