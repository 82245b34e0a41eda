// Package reply holds the JSON bodies that the test function answers with.
package reply

import (
	"net/http"
	"time"
)

// ReplicaHeader is on every reply and holds the replica's host name.
const ReplicaHeader = "X-Replica"

// VersionHeader is on every reply and holds Info.Version.
const VersionHeader = "X-Version"

// Info says which replica answered, and what it has handled so far.
// Probes and calls to /stats are not counted.
type Info struct {
	Hostname string `json:"hostname"`
	// Version is the environment variable "version".
	Version string `json:"version"`
	// ListeningAt is when the handler could first be called: in HTTP mode, when the child listened.
	ListeningAt time.Time `json:"listeningAt"`
	Handled     int       `json:"handled"`
	InFlight    int       `json:"inFlight"`
	Peak        int       `json:"peak"`
	Cancelled   int       `json:"cancelled"`
}

// Echo is a request as the function received it.
type Echo struct {
	Method        string      `json:"method"`
	RawPath       string      `json:"rawPath"`
	RawQuery      string      `json:"rawQuery"`
	Host          string      `json:"host"`
	Header        http.Header `json:"header"`
	ContentLength int64       `json:"contentLength"`
	Body          []byte      `json:"body"`
}

// Callback is a request that /callback has kept.
type Callback struct {
	Header http.Header
	Body   []byte
	At     time.Time
}
