// Package observe tells the provider's metrics of each request that a driver makes.
package observe

import (
	"context"
	"errors"
	"net/http"
)

// Transport calls Report once for each request, with an error if it got no answer, a 429 or a 5xx.
type Transport struct {
	Next http.RoundTripper
	// Report may be nil.
	Report func(error)
}

// RoundTrip implements http.RoundTripper.
func (t Transport) RoundTrip(request *http.Request) (*http.Response, error) {
	response, err := t.Next.RoundTrip(request)
	switch {
	case t.Report == nil:
	case errors.Is(request.Context().Err(), context.Canceled):
		t.Report(nil) // The caller left, which says nothing about the orchestrator.
	case err == nil && (response.StatusCode >= http.StatusInternalServerError || response.StatusCode == http.StatusTooManyRequests):
		t.Report(errors.New(response.Status))
	default:
		t.Report(err)
	}
	return response, err
}
