package images

import (
	"context"
	"maps"
	"slices"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	maxRemembered = 2048
	// maxValueBytes keeps an image from filling its function's record. No port, URL or duration is longer.
	maxValueBytes = 256
)

// contents is what the provider needs to know of an image.
type contents struct {
	env       map[string]string
	platforms []orchestrators.Platform
}

// contentsCache remembers each digest's contents, which can never change.
type contentsCache struct {
	mu       sync.Mutex
	byDigest map[v1.Hash]contents
}

// get returns, with an error, as much as it could read.
func (c *contentsCache) get(ctx context.Context, from repository, digest v1.Hash) (contents, error) {
	c.mu.Lock()
	found, ok := c.byDigest[digest]
	c.mu.Unlock()
	if !ok {
		var err error
		if found, err = readContents(ctx, from, digest); err != nil {
			return found, err
		}
		c.remember(digest, found)
	}
	return contents{env: maps.Clone(found.env), platforms: slices.Clone(found.platforms)}, nil
}

func (c *contentsCache) remember(digest v1.Hash, found contents) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byDigest == nil || len(c.byDigest) >= maxRemembered {
		c.byDigest = map[v1.Hash]contents{}
	}
	c.byDigest[digest] = found
}

func readContents(ctx context.Context, from repository, digest v1.Hash) (contents, error) {
	m, err := fetch[manifest](ctx, from, "manifests", digest)
	switch {
	case err != nil:
		return contents{}, err
	case len(m.Manifests) > 0:
		platforms, next := platformsOf(m.Manifests...), likeliest(m.Manifests).Digest
		entry, err := readContents(ctx, from, next)
		return contents{env: entry.env, platforms: platforms}, err
	case !m.Config.MediaType.IsConfig():
		return contents{}, nil
	}
	config, err := fetch[v1.ConfigFile](ctx, from, "blobs", m.Config.Digest)
	if err != nil {
		return contents{}, err
	}
	return contents{env: watchdogVariables(config.Config.Env), platforms: platformsOf(v1.Descriptor{Platform: config.Platform()})}, nil
}

func watchdogVariables(env []string) map[string]string {
	var variables map[string]string
	for _, entry := range env {
		key, value, _ := strings.Cut(entry, "=")
		if slices.Contains(spec.WatchdogVariables, key) && len(value) <= maxValueBytes {
			if variables == nil {
				variables = map[string]string{}
			}
			variables[key] = value
		}
	}
	return variables
}
