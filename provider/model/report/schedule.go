package report

import "time"

// Schedule is the schedule of the revision that serves.
type Schedule struct {
	// Expression is empty if it is not valid.
	Expression string `json:"expression,omitempty"`
	// Next is past while that run waits, and absent if nothing will fire.
	Next time.Time `json:"next,omitzero"`
	Last Run       `json:"last,omitzero"`
	// Reason says why no run starts.
	Reason string `json:"reason,omitempty"`
}

// Run is the async call for one of a schedule's ticks.
type Run struct {
	Due      time.Time `json:"due"`
	QueuedAt time.Time `json:"queuedAt"`
	CallID   string    `json:"callId"`
}
