// Package images pins images to digests and holds the logins for their registries.
package images

import (
	"errors"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

const (
	// lookupTimeout bounds all the requests of one lookup.
	lookupTimeout = 8 * time.Second

	dockerHub = "docker.io"
)

// Config says how registries are spoken to.
type Config struct {
	// Pin looks up each tag's digest.
	Pin bool
	// Insecure lists the registries, as HOST[:PORT], that may be spoken to in plain HTTP.
	Insecure []string
	// DockerConfigDir holds config.json. If it is empty there are no logins.
	DockerConfigDir string
	// SendCredentials hands logins to the orchestrator. Lookups use them either way.
	SendCredentials bool
}

// Registry speaks to every registry. It is safe for concurrent use.
type Registry struct {
	pin, sendCredentials bool
	insecure             map[string]bool
	logins               loginFile
	environments         environments
	transport            http.RoundTripper
}

// New reads nothing and asks nothing.
func New(config Config) *Registry {
	r := &Registry{pin: config.Pin, sendCredentials: config.SendCredentials, insecure: map[string]bool{}, transport: remote.DefaultTransport}
	for _, registry := range config.Insecure {
		r.insecure[canonicalHost(registry)] = true
	}
	if config.DockerConfigDir != "" {
		r.logins.path = filepath.Join(config.DockerConfigDir, "config.json")
	}
	return r
}

// canonicalHost reduces the ways in which people and `docker login` write a registry to one.
func canonicalHost(registry string) string {
	host := strings.ToLower(strings.TrimSpace(registry))
	if _, rest, ok := strings.Cut(host, "://"); ok {
		host = rest
	}
	host, _, _ = strings.Cut(host, "/")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return dockerHub
	}
	return host
}

// parseImage uses the engines' own grammar, so that it finds the registry that they will pull from.
func parseImage(image string) (reference.Named, error) {
	named, err := reference.ParseNormalizedNamed(image)
	if err != nil {
		return nil, orchestrators.Invalid("image %q: %w", image, err)
	}
	return named, nil
}

// endpoint is all that it takes to ask one registry.
type endpoint struct {
	registry  name.Registry
	transport http.RoundTripper
	auth      authn.Authenticator
}

func (r *Registry) endpoint(host string, login authn.AuthConfig) (endpoint, error) {
	e := endpoint{transport: tlsOnly{r.transport}, auth: authn.Anonymous}
	var options []name.Option
	if r.insecure[host] {
		e.transport, options = r.transport, []name.Option{name.Insecure}
	}
	if login != (authn.AuthConfig{}) {
		e.auth = authn.FromConfig(login)
	}
	var err error
	e.registry, err = name.NewRegistry(host, options...)
	return e, err
}

// tlsOnly stops the library from falling back to plain HTTP, as it does by
// itself for loopback and private addresses.
type tlsOnly struct{ next http.RoundTripper }

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, errors.New("plain HTTP is not allowed")
	}
	return t.next.RoundTrip(request)
}
