// Package images pins images to digests and holds the logins for their registries.
package images

import (
	"net/http"
	"path/filepath"
	"strings"
	"time"

	"github.com/distribution/reference"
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
	contents             contentsCache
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
