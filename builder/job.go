package builder

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/containerd/platforms"
	"github.com/distribution/reference"

	"github.com/faas-caravan/faas-caravan/builder/buildkit"
	"github.com/faas-caravan/faas-caravan/builder/registry"
	"github.com/faas-caravan/faas-caravan/builder/source"
)

const maxPlatforms = 8

// job is one request that has been checked.
type job struct {
	*Builder
	reply     *reply
	image     reference.NamedTagged
	platforms []string
	// sourceTag names the image of this source in the repository. It outlasts the build cache and the builder.
	sourceTag string
	// reusable is whether an image with that tag is what a build would give.
	reusable bool
	warnings []string
	build    buildkit.Build
}

func (b *Builder) newJob(ctx context.Context, archive *source.Archive, reply *reply) (_ *job, err error) {
	config := archive.Config
	j := &job{Builder: b, reply: reply, build: buildkit.Build{Context: archive.Context, Args: config.BuildArgs, Push: !config.SkipPush, Log: reply.log}}
	if j.image, err = parseImage(config.Image); err != nil {
		return nil, err
	}
	reply.image = strings.TrimSpace(config.Image)
	if j.build.Push && !b.config.Allowed.Has(j.image) {
		return nil, fmt.Errorf("the builder may not push to %s: its allowed_images are %s", j.image.Name(), strings.Join(b.config.Allowed, ", "))
	}
	if j.platforms, err = parsePlatforms(config.Platforms); err != nil {
		return nil, err
	}
	if j.build.Secrets, err = b.keys.unseal(archive.SealedSecrets); err != nil {
		return nil, err
	}
	if j.build.Logins, err = registry.ReadLogins(b.config.DockerConfigDir); err != nil {
		return nil, err
	}
	if j.build.NoCache, err = takeNoCache(j.build.Args); err != nil {
		return nil, err
	}
	return j, j.identify(ctx, archive)
}

func parseImage(image string) (reference.NamedTagged, error) {
	named, err := reference.ParseNormalizedNamed(strings.TrimSpace(image))
	if err != nil {
		return nil, fmt.Errorf("image %.300q: %w", image, err)
	}
	if _, pinned := named.(reference.Digested); pinned {
		return nil, fmt.Errorf("image %q has a digest, which only the build can decide: give it a tag", image)
	}
	tagged := reference.TagNameOnly(named).(reference.NamedTagged)
	if strings.HasPrefix(tagged.Tag(), sourcePrefix) {
		return nil, fmt.Errorf("image %q: tags that start with %s are the builder's own", image, sourcePrefix)
	}
	return tagged, nil
}

// parsePlatforms gives every spelling and order of a list one form. An empty one is the builder's own platform.
func parsePlatforms(entries []string) ([]string, error) {
	names := strings.Fields(strings.ReplaceAll(strings.Join(entries, " "), ",", " "))
	if len(names) == 0 {
		names = []string{"linux/" + runtime.GOARCH}
	}
	for i, name := range names {
		platform, err := platforms.Parse(name)
		if err != nil {
			return nil, fmt.Errorf("platform %.100q is not known: write it like linux/arm64", name)
		}
		names[i] = platforms.Format(platforms.Normalize(platform))
	}
	slices.Sort(names)
	if names = slices.Compact(names); len(names) > maxPlatforms {
		return nil, fmt.Errorf("a build may have at most %d platforms", maxPlatforms)
	}
	return names, nil
}

// run builds the source unless the repository has its image, and then moves the caller's tag to that.
func (j *job) run(ctx context.Context) (outcome, error) {
	deadline := time.Now().Add(j.config.Wait)
	if !j.build.Push {
		_, err := j.buildParts(ctx, deadline)
		return built, err
	}
	// Two builds of one source would give two digests.
	release, err := j.turns.takeSource(ctx, deadline, j.image.Name()+":"+j.sourceTag)
	if err != nil {
		return "", err
	}
	defer release()

	repository, err := registry.Open(ctx, j.image, j.build.Logins, j.config.Insecure)
	if err != nil {
		return "", err
	}
	exists, err := repository.Has(j.sourceTag)
	if err != nil {
		return "", err
	}
	result := unchanged
	if exists && j.reusable {
		j.warn()
		j.reply.log("this source has been built already, as " + j.sourceTag)
	} else {
		result, j.build.Insecure = built, repository.Insecure
		parts, err := j.buildParts(ctx, deadline)
		if err == nil && len(parts) > 1 {
			err = repository.Join(parts, j.sourceTag)
		}
		if err != nil {
			return "", err
		}
	}
	if j.reply.digest, err = repository.Tag(j.sourceTag, j.image.Tag()); err != nil {
		return "", err
	}
	j.reply.log(j.reply.image + " is " + j.reply.digest)
	return result, nil
}

// buildParts builds one platform at a time, since an engine's classic store holds no image for several.
func (j *job) buildParts(ctx context.Context, deadline time.Time) ([]registry.Part, error) {
	j.metrics.waiting.Inc()
	release, err := j.turns.takeSlot(ctx, deadline)
	j.metrics.waiting.Dec()
	if err != nil {
		return nil, err
	}
	defer release()
	j.metrics.running.Inc()
	defer j.metrics.running.Dec()
	defer j.disk.cacheGrew()
	defer j.reply.keepAlive()()
	j.warn()

	var parts []registry.Part
	for _, platform := range j.platforms {
		part := registry.Part{Tag: j.sourceTag, Platform: platform}
		if len(j.platforms) > 1 {
			part.Tag += "-" + strings.ReplaceAll(platform, "/", "-")
			j.reply.log("building for " + platform)
		}
		build := j.build
		build.Platform = platform
		if build.Image, err = reference.WithTag(reference.TrimNamed(j.image), part.Tag); err != nil {
			return nil, err
		}
		if err := j.kit.Build(ctx, build); err != nil {
			return nil, err
		}
		parts = append(parts, part)
	}
	return parts, nil
}
