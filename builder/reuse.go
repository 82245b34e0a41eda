package builder

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/distribution/reference"

	"github.com/faas-caravan/faas-caravan/builder/buildkit"
	"github.com/faas-caravan/faas-caravan/builder/registry"
	"github.com/faas-caravan/faas-caravan/builder/source"
)

const (
	sourcePrefix = "source-"
	// noCacheArg stands in for --no-cache, which faas-cli does not send.
	noCacheArg     = "FAAS_NO_CACHE"
	maxImages      = 64
	resolveTimeout = 5 * time.Second
)

// takeNoCache removes the argument, so that later builds without it reuse the fresh image.
func takeNoCache(args map[string]string) (bool, error) {
	value := args[noCacheArg]
	delete(args, noCacheArg)
	switch strings.ToLower(strings.TrimSpace(value)) {
	case "1", "true", "yes", "on":
		return true, nil
	case "", "0", "false", "no", "off":
		return false, nil
	default:
		return false, fmt.Errorf("the build argument %s is %.100q: write true or false", noCacheArg, value)
	}
}

// identify names the source by all that goes into its image, and pins the build to the images that it counted.
func (j *job) identify(ctx context.Context, archive *source.Archive) error {
	files, err := archive.Digest(ctx)
	if err != nil {
		return err
	}
	inputs := archive.Inputs(j.platforms)
	if len(inputs.Images) > maxImages {
		return fmt.Errorf("a Dockerfile may name at most %d images", maxImages)
	}
	j.reusable = !inputs.Unknown && !j.build.NoCache
	j.build.Pins = j.resolveAll(ctx, inputs.Images)
	// Maps are printed in the order of their keys.
	hash := sha256.Sum256(fmt.Appendf(nil, "%s %q %q %q %q", files, j.platforms, j.build.Args, slices.Sorted(maps.Keys(j.build.Secrets)), j.build.Pins))
	j.sourceTag = fmt.Sprintf("%s%x", sourcePrefix, hash[:16])
	unpinStages(&j.build, inputs.Stages)
	return nil
}

// unpinStages pulls an image that has a stage's name. In FROM node AS node, a pin would replace the whole stage.
func unpinStages(build *buildkit.Build, stages []string) {
	for _, stage := range stages {
		if _, pinned := build.Pins[stage]; pinned {
			delete(build.Pins, stage)
			build.Pull = true
		}
	}
}

// resolveAll asks the images' registries at once. It leaves out an image that none has or answers for.
func (j *job) resolveAll(ctx context.Context, images []string) map[string]string {
	ctx, cancel := context.WithTimeout(ctx, resolveTimeout)
	defer cancel()
	pins := map[string]string{}
	var mu sync.Mutex
	var asking sync.WaitGroup
	for _, image := range images {
		named, err := reference.ParseNormalizedNamed(image)
		if _, pinned := named.(reference.Digested); err != nil || pinned { // BuildKit explains a bad name
			continue
		}
		asking.Go(func() {
			tagged := reference.TagNameOnly(named).(reference.NamedTagged)
			digest, err := j.resolve(ctx, tagged)
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				j.warnings = append(j.warnings, fmt.Sprintf("%s counts by its name alone, so a change to it is not seen: %.500s", image, err))
				return
			}
			pins[strings.TrimSuffix(reference.FamiliarString(named), ":latest")] = tagged.String() + "@" + digest
		})
	}
	asking.Wait()
	return pins
}

func (j *job) resolve(ctx context.Context, image reference.NamedTagged) (string, error) {
	repository, err := registry.Open(ctx, image, j.build.Logins, j.config.Insecure)
	if err != nil {
		return "", err
	}
	return repository.Digest(image.Tag())
}

// warn waits until the request can no longer be refused, since a line of the log fixes the status at 200.
func (j *job) warn() {
	for _, warning := range j.warnings {
		j.reply.log(warning)
	}
}
