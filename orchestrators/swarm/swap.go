package swarm

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"

	"github.com/docker/docker/api/types/versions"
)

// A container may swap as much as its memory limit, unless its service sets
// TaskTemplate.Resources.SwapBytes. The SDK stops one API version short of that
// field, so swapTransport adds it to the requests that need it.
const (
	sdkAPI  = "1.51"
	swapAPI = "1.52" // Docker 29
)

// canLimitSwap reports whether the engine takes SwapBytes, and DOCKER_API_VERSION does not hold the client back.
func (d *Driver) canLimitSwap(ctx context.Context) (bool, error) {
	if versions.LessThan(d.engine.ClientVersion(), sdkAPI) {
		return false, nil
	}
	ping, err := d.engine.Ping(ctx)
	return !versions.LessThan(ping.APIVersion, swapAPI), classify(err)
}

// swapBytesOf reads the field from a service as the engine sent it. Every API version shows it.
func swapBytesOf(rawService []byte) (*int64, error) {
	var service struct {
		Spec struct {
			TaskTemplate struct{ Resources struct{ SwapBytes *int64 } }
		}
	}
	err := json.Unmarshal(rawService, &service)
	return service.Spec.TaskTemplate.Resources.SwapBytes, err
}

type swapBytesKey struct{}

// withSwapBytes has the service spec that is sent under ctx carry the field, unless it is nil.
func withSwapBytes(ctx context.Context, swapBytes *int64) context.Context {
	return context.WithValue(ctx, swapBytesKey{}, swapBytes)
}

var serviceWritePath = regexp.MustCompile(`/v[\d.]+(/services/(create|[^/]+/update))$`)

type swapTransport struct{ next http.RoundTripper }

func (t swapTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	swapBytes, _ := request.Context().Value(swapBytesKey{}).(*int64)
	if swapBytes == nil || !serviceWritePath.MatchString(request.URL.Path) {
		return t.next.RoundTrip(request)
	}
	defer request.Body.Close()
	spec, err := io.ReadAll(request.Body)
	if err == nil {
		spec, err = setField(spec, fmt.Append(nil, *swapBytes), "TaskTemplate", "Resources", "SwapBytes")
	}
	if err != nil {
		return nil, err
	}
	changed := request.Clone(request.Context())
	changed.URL.Path = serviceWritePath.ReplaceAllString(request.URL.Path, "/v"+swapAPI+"$1")
	changed.Body, changed.ContentLength = io.NopCloser(bytes.NewReader(spec)), int64(len(spec))
	changed.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(spec)), nil }
	return t.next.RoundTrip(changed)
}

// setField returns a JSON object with value at path. The objects on the way must exist.
func setField(object, value json.RawMessage, path ...string) (json.RawMessage, error) {
	if len(path) == 0 {
		return value, nil
	}
	fields := map[string]json.RawMessage{}
	err := json.Unmarshal(object, &fields)
	if err == nil {
		fields[path[0]], err = setField(fields[path[0]], value, path[1:]...)
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(fields)
}
