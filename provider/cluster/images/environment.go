package images

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	maxRemembered = 2048
	// maxValueBytes keeps an image from filling its function's record. No port, URL or duration is longer.
	maxValueBytes = 256
)

// environments remembers each digest's watchdog variables, which can never change.
type environments struct {
	mu       sync.Mutex
	byDigest map[string]map[string]string
}

func (e *environments) get(ctx context.Context, puller *remote.Puller, image name.Digest) (map[string]string, error) {
	e.mu.Lock()
	env, ok := e.byDigest[image.DigestStr()]
	e.mu.Unlock()
	if !ok {
		var err error
		if env, err = fetchEnvironment(ctx, puller, image); err != nil {
			return nil, err
		}
		e.remember(image.DigestStr(), env)
	}
	return maps.Clone(env), nil
}

func (e *environments) remember(digest string, env map[string]string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.byDigest == nil || len(e.byDigest) >= maxRemembered {
		e.byDigest = map[string]map[string]string{}
	}
	e.byDigest[digest] = env
}

func fetchEnvironment(ctx context.Context, puller *remote.Puller, target name.Digest) (map[string]string, error) {
	descriptor, err := puller.Get(ctx, target)
	if err != nil {
		return nil, err
	}
	if descriptor.MediaType.IsIndex() {
		index, err := descriptor.ImageIndex()
		if err != nil {
			return nil, err
		}
		manifest, err := index.IndexManifest()
		if err != nil || len(manifest.Manifests) == 0 {
			return nil, err
		}
		child := slices.MaxFunc(manifest.Manifests, func(a, b v1.Descriptor) int { return likeness(a.Platform) - likeness(b.Platform) })
		return fetchEnvironment(ctx, puller, target.Digest(child.Digest.String()))
	}
	if !descriptor.MediaType.IsImage() {
		return nil, nil
	}
	image, err := descriptor.Image()
	if err != nil {
		return nil, err
	}
	config, err := image.ConfigFile()
	if err != nil {
		return nil, err
	}
	return watchdogVariables(config.Config.Env), nil
}

// likeness ranks an index's entries by how likely the nodes are to run them.
func likeness(platform *v1.Platform) int {
	switch {
	case platform == nil:
		return 1
	case platform.OS != "linux":
		return 0
	case platform.Architecture != runtime.GOARCH:
		return 2
	}
	return 3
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
