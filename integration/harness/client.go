package harness

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	sdk "github.com/openfaas/go-sdk"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

// longestCall bounds every request, so that a hang fails its own test and not the whole run.
const longestCall = 4 * time.Minute

// Client reaches one installation, through the gateway or straight at a provider.
type Client struct {
	URL string
	// MetricsURL is a provider's metrics_port. It is empty for the gateway.
	MetricsURL string
	// SDK is the official client, logged in.
	SDK *sdk.Client
	// HTTP follows no redirect and asks for no compression.
	HTTP *http.Client

	cluster      *Cluster
	installation string
}

func (c *Cluster) newClient(address, installation string) *Client {
	httpClient := &http.Client{
		Timeout:       longestCall,
		Transport:     &http.Transport{MaxIdleConnsPerHost: 256, IdleConnTimeout: 30 * time.Second, DisableCompression: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	base := &url.URL{Scheme: "http", Host: strings.TrimPrefix(address, "http://")}
	return &Client{
		URL:     address,
		SDK:     sdk.NewClient(base, &sdk.BasicAuth{Username: User, Password: c.Password}, httpClient),
		HTTP:    httpClient,
		cluster: c, installation: installation,
	}
}

// Connect returns a client of an installation outside the test clusters. Only what goes through its API works.
func Connect(address, password string) *Client {
	return (&Cluster{Password: password}).newClient(address, "")
}

// NewRequest keeps the path and query as they are escaped. A request under /system/ carries the login.
func (c *Client) NewRequest(t T, method, target string, body io.Reader) *http.Request {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), method, c.URL+target, body)
	must.OK(t, err)
	if strings.HasPrefix(target, "/system/") {
		request.SetBasicAuth(User, c.cluster.Password)
	}
	return request
}

// Try sends the request and reads the whole reply. Unlike Send, it may be called from any goroutine.
func (c *Client) Try(request *http.Request) (Reply, error) {
	response, err := c.HTTP.Do(request)
	if err != nil {
		return Reply{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	return Reply{Status: response.StatusCode, Header: response.Header, Body: body, request: request.Method + " " + request.URL.String()}, err
}

// Send is Try, and ends the test if no whole reply comes.
func (c *Client) Send(t T, request *http.Request) Reply {
	t.Helper()
	reply, err := c.Try(request)
	must.OK(t, err)
	return reply
}

// Do sends the body as it is.
func (c *Client) Do(t T, method, target, body string) Reply {
	t.Helper()
	return c.Send(t, c.NewRequest(t, method, target, strings.NewReader(body)))
}

// Get sends a GET.
func (c *Client) Get(t T, target string) Reply {
	t.Helper()
	return c.Do(t, http.MethodGet, target, "")
}

// DoJSON sends the body as JSON.
func (c *Client) DoJSON(t T, method, target string, body any) Reply {
	t.Helper()
	encoded, err := json.Marshal(body)
	must.OK(t, err)
	return c.Do(t, method, target, string(encoded))
}

// Fetch sends a GET to a whole URL, such as one below MetricsURL or PrometheusURL.
func (c *Client) Fetch(t T, address string) (Reply, error) {
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, address, nil)
	if err != nil {
		return Reply{}, err
	}
	return c.Try(request)
}

func (c *Client) checkOK(t T, address string) error {
	answer, err := c.Fetch(t, address)
	if err == nil && answer.Status != http.StatusOK {
		return errors.New(answer.String())
	}
	return err
}

// Reply is a whole HTTP reply.
type Reply struct {
	Status int
	Header http.Header
	Body   []byte

	request string
}

func (r Reply) String() string {
	return fmt.Sprintf("%s: %d %.500q", r.request, r.Status, bytes.TrimSpace(r.Body))
}

// Want ends the test unless the reply has the status and its body holds each of the texts.
func (r Reply) Want(t T, status int, texts ...string) Reply {
	t.Helper()
	if r.Status != status {
		t.Fatalf("%s; want status %d", r, status)
	}
	for _, text := range texts {
		if !bytes.Contains(r.Body, []byte(text)) {
			t.Fatalf("%s; want %q in the body", r, text)
		}
	}
	return r
}

// Decode returns the JSON body of a 200 reply.
func Decode[Body any](t T, reply Reply) Body {
	t.Helper()
	var body Body
	if err := json.Unmarshal(reply.Want(t, http.StatusOK).Body, &body); err != nil {
		t.Fatalf("%s: %v", reply, err)
	}
	return body
}
