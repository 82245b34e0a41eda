// Package protocol is what a provider asks an agent, and what it answers. A
// question is a POST of containers' IDs, and its answer leaves out those that the
// agent does not know. Providers and agents of different releases speak it.
package protocol

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/netip"
)

// The questions.
const (
	UsagePath = "/v1/usage"
	KillsPath = "/v1/kills"
)

// MaxBytes bounds a question and an answer. It is enough for 5,000 containers.
const MaxBytes = 1 << 20

// Usage is what a running container uses.
type Usage struct {
	// MilliCPU is the mean of the last one to three seconds.
	MilliCPU float64 `json:"milliCPU"`
	// MemoryBytes leaves out inactive file cache, as `docker stats` does.
	MemoryBytes int64 `json:"memoryBytes"`
}

// Kill says whether the kernel killed a process of a container for want of memory, just before the container ended.
type Kill string

// The values of Kill.
const (
	NotKilled Kill = "no"
	Killed    Kill = "yes"
	// Suspected is a container that vanished at the moment of a kill that no other accounts for.
	Suspected Kill = "suspected"
)

// Client asks one agent.
type Client struct {
	Transport http.RoundTripper
	Addr      netip.AddrPort
	Key       string
}

// Usage returns what these containers use.
func (c Client) Usage(ctx context.Context, containers []string) (map[string]Usage, error) {
	return ask[Usage](ctx, c, UsagePath, containers)
}

// Kills says how these containers ended.
func (c Client) Kills(ctx context.Context, containers []string) (map[string]Kill, error) {
	return ask[Kill](ctx, c, KillsPath, containers)
}

func ask[T Usage | Kill](ctx context.Context, c Client, path string, containers []string) (answer map[string]T, err error) {
	question, err := json.Marshal(containers)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+c.Addr.String()+path, bytes.NewReader(question))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Authorization", "Bearer "+c.Key)
	reply, err := c.Transport.RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %s", reply.Status)
	}
	body, err := io.ReadAll(io.LimitReader(reply.Body, MaxBytes))
	if err != nil {
		return nil, err
	}
	err = json.Unmarshal(body, &answer)
	return answer, err
}
