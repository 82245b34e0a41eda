package report

import "time"

// Domain is a host or a path that a function declares.
type Domain struct {
	Name string `json:"name"`
	Host string `json:"-"`
	// Served says that its calls go to the function. Otherwise Reason says why not.
	Served bool   `json:"served"`
	Reason string `json:"reason,omitempty"`
	// Certificate is absent where there is no TLS.
	Certificate *Certificate `json:"certificate,omitempty"`
}

// Certificate is the one that a host is served with.
type Certificate struct {
	// Expires is absent while there is none.
	Expires time.Time `json:"expires,omitzero"`
	// Error says why there is none, or why it was not renewed.
	Error string `json:"error,omitempty"`
}
