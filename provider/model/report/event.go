package report

import "time"

// EventKind is what happened.
type EventKind string

// The kinds of event.
const (
	Deployed EventKind = "deployed"
	Undone   EventKind = "undone"
	// Scaled is a count that a user set, or that a new revision's bounds did.
	Scaled EventKind = "scaled"

	RolloutStarted  EventKind = "rollout-started"
	RolloutStepped  EventKind = "rollout-stepped"
	RolloutAborted  EventKind = "rollout-aborted"
	RolloutComplete EventKind = "rollout-complete"
	RolloutFailed   EventKind = "rollout-failed"

	Autoscaled EventKind = "autoscaled"
	Slept      EventKind = "slept"
	Woke       EventKind = "woke"

	Exited      EventKind = "exited"
	OutOfMemory EventKind = "out-of-memory"
	StartFailed EventKind = "start-failed"
	Unhealthy   EventKind = "unhealthy"
	TakenOut    EventKind = "taken-out"
)

// Event is one happening in a function's life, with its repeats. It is stored
// as it is shown, and holds no variable's value.
type Event struct {
	// ID is unique within the function, and stays as Count grows.
	ID       int       `json:"id"`
	Kind     EventKind `json:"kind"`
	Revision int       `json:"revision,omitempty"`
	// Author is the token or user that asked for it.
	Author string `json:"author,omitempty"`
	// Message says what happened. It is the same for every repeat.
	Message string    `json:"message"`
	Count   int       `json:"count"`
	FirstAt time.Time `json:"firstAt"`

	// The rest is of the latest repeat.
	At time.Time `json:"at"`
	// Detail is what may differ between repeats, such as the load.
	Detail   string `json:"detail,omitempty"`
	Replica  string `json:"replica,omitempty"`
	Node     string `json:"node,omitempty"`
	ExitCode *int   `json:"exitCode,omitempty"`
	// Output is the last lines that the replica printed.
	Output string `json:"output,omitempty"`
}

// Exit is how a replica's process last ended.
type Exit struct {
	At time.Time `json:"at"`
	// Code is absent if no process ran.
	Code        *int   `json:"code,omitempty"`
	OutOfMemory bool   `json:"outOfMemory,omitempty"`
	Reason      string `json:"reason"`
}
