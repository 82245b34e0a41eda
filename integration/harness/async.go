package harness

import (
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/faas-caravan/faas-caravan/integration/testfunction/reply"
)

// AsyncRequest asks for an async call to a route, in the way that also passes the gateway. The callback may be empty.
func (f *Function) AsyncRequest(t T, route, body, callback string) *http.Request {
	t.Helper()
	request := f.Client.NewRequest(t, http.MethodPost, f.Path(route), strings.NewReader(body))
	request.Header.Set("X-Caravan-Async", "true")
	if callback != "" {
		request.Header.Set("X-Callback-Url", callback)
	}
	return request
}

// Submit sends AsyncRequest, wants 202, and returns the call's ID.
func (f *Function) Submit(t T, route, body, callback string) string {
	t.Helper()
	return f.Client.Send(t, f.AsyncRequest(t, route, body, callback)).Want(t, http.StatusAccepted).Header.Get("X-Call-Id")
}

// Cancel asks a provider, with the login, to cancel an async call.
func (c *Client) Cancel(t T, id string) Reply {
	t.Helper()
	request := c.NewRequest(t, http.MethodDelete, "/async-function/"+id, nil)
	request.SetBasicAuth(User, c.cluster.Password)
	return c.Send(t, request)
}

// Receiver is a function of one replica that keeps the callbacks that it gets, in memory.
type Receiver struct {
	*Function
	received []reply.Callback
}

// DeployReceiver deploys a Receiver on the main node and waits for it.
func (c *Client) DeployReceiver(t T) *Receiver {
	t.Helper()
	return &Receiver{Function: c.DeployReady(t, Replicas(1), c.cluster.On(c.cluster.Main), Abrupt)}
}

// URL is the value for X-Callback-Url.
func (r *Receiver) URL() string { return "http://gateway:8080" + r.Path("/callback") }

// Received returns every callback so far, oldest first.
func (r *Receiver) Received(t T) []reply.Callback {
	t.Helper()
	r.received = append(r.received, Decode[[]reply.Callback](t, r.Call(t, "/callbacks?skip="+strconv.Itoa(len(r.received))))...)
	return r.received
}

// Wait returns the callbacks once there are at least that many.
func (r *Receiver) Wait(t T, count int) []reply.Callback {
	t.Helper()
	Eventually(t, Patience, fmt.Sprintf("%d callbacks", count), func() error {
		if got := len(r.Received(t)); got < count {
			return fmt.Errorf("%d have come", got)
		}
		return nil
	})
	return r.received
}

// Fetching is the route at which the test function calls a URL itself, and answers with what it gets.
func Fetching(address string) string { return "/fetch?url=" + url.QueryEscape(address) }

// Submitting is Fetching for an async call.
func Submitting(address string) string { return Fetching(address) + "&async=true" }

// SubmitFrom has the function itself make an async call to a URL.
func (f *Function) SubmitFrom(t T, address string) Reply {
	t.Helper()
	return f.Call(t, Submitting(address))
}
