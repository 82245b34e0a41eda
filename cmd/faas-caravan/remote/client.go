package remote

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
	"github.com/faas-caravan/faas-caravan/provider/serve/api"
)

const (
	requestTimeout = 20 * time.Second
	maxErrorBytes  = 1024
)

type client struct {
	gateway       *url.URL
	authorization string
	http          *http.Client
}

// outage is a failure that may pass, as when the provider restarts.
type outage struct {
	error
	// answered says that something is at the gateway's address.
	answered bool
}

// function reads one function's status, with the named extras: "replicas", "history", "events".
func (c *client) function(ctx context.Context, id spec.ID, extras ...string) (api.FunctionStatus, error) {
	query := url.Values{"namespace": {id.Namespace}}
	for _, extra := range extras {
		query.Set(extra, "1")
	}
	status, err := call[api.FunctionStatus](ctx, c, http.MethodGet, "function/"+id.Name, query, nil)
	if err == nil && status.Rollout.State == "" {
		err = c.stranger()
	}
	return status, err
}

func (c *client) functions(ctx context.Context, namespace string) ([]api.FunctionStatus, error) {
	return call[[]api.FunctionStatus](ctx, c, http.MethodGet, "function/"+api.EveryFunction, url.Values{"namespace": {namespace}}, nil)
}

func (c *client) namespaces(ctx context.Context) ([]string, error) {
	return call[[]string](ctx, c, http.MethodGet, "namespaces", nil, nil)
}

func (c *client) asyncCalls(ctx context.Context, query url.Values) (api.AsyncList, error) {
	return call[api.AsyncList](ctx, c, http.MethodGet, "function/"+api.AsyncCalls, query, nil)
}

func (c *client) asyncCall(ctx context.Context, id string, withContent bool) (report.Call, error) {
	query := url.Values{"id": {id}}
	if withContent {
		query.Set("content", "1")
	}
	found, err := call[report.Call](ctx, c, http.MethodGet, "function/"+api.AsyncCalls, query, nil)
	if err == nil && found.State == "" {
		err = c.stranger()
	}
	return found, err
}

func (c *client) changeCall(ctx context.Context, change api.AsyncChange) error {
	body, err := json.Marshal(struct {
		Async api.AsyncChange `json:"async"`
	}{change})
	if err == nil {
		_, err = c.send(ctx, http.MethodPut, "functions", nil, body)
	}
	return err
}

// changeRollout sends an undo, a promote or an abort.
func changeRollout[T api.Undone | api.Steered](ctx context.Context, c *client, id spec.ID, action api.RolloutAction) (answer T, err error) {
	body, err := json.Marshal(struct {
		Service   string `json:"service"`
		Namespace string `json:"namespace"`
		api.RolloutAction
	}{id.Name, id.Namespace, action})
	if err != nil {
		return answer, err
	}
	return call[T](ctx, c, http.MethodPut, "functions", nil, body)
}

func call[T any](ctx context.Context, c *client, method, route string, query url.Values, body []byte) (answer T, err error) {
	data, err := c.send(ctx, method, route, query, body)
	if err == nil && json.Unmarshal(data, &answer) != nil {
		err = c.stranger()
	}
	return answer, err
}

func (c *client) send(ctx context.Context, method, route string, query url.Values, body []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	reply, err := c.open(ctx, method, route, query, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	data, err := io.ReadAll(reply)
	if err != nil {
		return nil, c.unreachable(err)
	}
	return data, nil
}

// open returns the body of a request that succeeded.
func (c *client) open(ctx context.Context, method, route string, query url.Values, body []byte) (io.ReadCloser, error) {
	target := c.gateway.JoinPath("system", route)
	target.RawQuery = query.Encode()
	request, err := http.NewRequestWithContext(ctx, method, target.String(), bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	if c.authorization != "" {
		request.Header.Set("Authorization", c.authorization)
	}
	if body != nil {
		request.Header.Set("Content-Type", "application/json")
	}

	response, err := c.http.Do(request)
	if err != nil {
		return nil, c.unreachable(errors.Unwrap(err))
	}
	if response.StatusCode != http.StatusOK && response.StatusCode != http.StatusAccepted {
		defer response.Body.Close()
		return nil, c.refused(response)
	}
	return response.Body, nil
}

func (c *client) unreachable(cause error) error {
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](cause); ok {
		return fmt.Errorf("%s: %s: name its CA in SSL_CERT_FILE, or pass --tls-no-verify", c.gateway.Redacted(), printable(untrusted.Err.Error()))
	}
	return outage{error: fmt.Errorf("cannot reach %s (set with --gateway or OPENFAAS_URL): %s", c.gateway.Redacted(), printable(cause.Error()))}
}

func (c *client) refused(response *http.Response) error {
	// The status alone still says enough if the body cannot be read.
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxErrorBytes))
	text, gateway := printable(strings.TrimSpace(string(body))), c.gateway.Redacted()
	_, withToken := token.In([]byte(c.authorization))
	switch status := response.StatusCode; {
	case status == http.StatusUnauthorized && withToken && text == token.WrongToken.Text:
		return errors.New(text)
	case status == http.StatusUnauthorized && withToken:
		return fmt.Errorf("%s refuses the token: the OpenFaaS gateway takes only the password", gateway)
	case status == http.StatusUnauthorized:
		return fmt.Errorf("%s needs a valid login: run `faas-cli login --gateway %[1]s`", gateway)
	case status >= http.StatusInternalServerError || status == http.StatusTooManyRequests:
		return outage{fmt.Errorf("%s answered %d: %s", gateway, status, cmp.Or(text, "it cannot reach the provider")), true}
	case status < http.StatusBadRequest:
		return fmt.Errorf("%s answered %d, pointing to %q: give that gateway's address", gateway, status, response.Header.Get("Location"))
	default:
		return errors.New(cmp.Or(text, fmt.Sprintf("%s answered %d", gateway, status)))
	}
}

func (c *client) stranger() error {
	return fmt.Errorf("%s does not answer as an OpenFaaS gateway with faas-caravan behind it: check the address", c.gateway.Redacted())
}
