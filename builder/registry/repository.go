// Package registry says where the builder may push, and reads and writes manifests there. BuildKit or the engine sends the layers.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Repository is one repository, for the time of one build.
type Repository struct {
	// Insecure is whether its registry may be spoken to in plain HTTP.
	Insecure bool

	name    name.Repository
	options []remote.Option
}

// Open sends nothing yet. Its requests end with the context.
func Open(ctx context.Context, image reference.Named, logins Logins, insecureRegistries []string) (*Repository, error) {
	host := reference.Domain(image)
	r := &Repository{Insecure: slices.ContainsFunc(insecureRegistries, func(listed string) bool { return hostOf(listed) == hostOf(host) })}
	var carrier http.RoundTripper = tlsOnly{}
	var naming []name.Option
	if r.Insecure {
		carrier, naming = remote.DefaultTransport, []name.Option{name.Insecure}
	}
	registry, err := name.NewRegistry(host, naming...)
	if err != nil {
		return nil, err
	}
	r.name = registry.Repo(reference.Path(image))

	login := authn.Anonymous
	if config := logins.For(host); config != (authn.AuthConfig{}) {
		login = authn.FromConfig(config)
	}
	r.options = []remote.Option{remote.WithContext(ctx), remote.WithTransport(carrier), remote.WithAuth(login)}
	puller, pullErr := remote.NewPuller(r.options...)
	pusher, pushErr := remote.NewPusher(r.options...)
	r.options = append(r.options, remote.Reuse(puller), remote.Reuse(pusher)) // each logs in once
	return r, errors.Join(pullErr, pushErr)
}

// tlsOnly is needed because the library falls back to plain HTTP for every private address.
type tlsOnly struct{}

func (tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.URL.Scheme != "https" {
		return nil, errors.New("plain HTTP is not allowed")
	}
	return remote.DefaultTransport.RoundTrip(request)
}

// Has reports whether a tag exists.
func (r *Repository) Has(tag string) (bool, error) {
	_, err := remote.Head(r.name.Tag(tag), r.options...)
	// Many registries deny access to a repository that the first push will make.
	if refusal, ok := errors.AsType[*transport.Error](err); ok &&
		slices.Contains([]int{http.StatusNotFound, http.StatusUnauthorized, http.StatusForbidden}, refusal.StatusCode) {
		return false, nil
	}
	return err == nil, r.explain(err)
}

// Digest returns what a tag holds now.
func (r *Repository) Digest(tag string) (string, error) {
	manifest, err := remote.Head(r.name.Tag(tag), r.options...)
	if err != nil {
		return "", r.explain(err)
	}
	return manifest.Digest.String(), nil
}

// Tag gives what one tag holds a second tag, and returns its digest.
func (r *Repository) Tag(from, to string) (string, error) {
	manifest, err := remote.Get(r.name.Tag(from), r.options...)
	if err != nil {
		return "", r.explain(err)
	}
	return manifest.Digest.String(), r.explain(remote.Tag(r.name.Tag(to), manifest, r.options...))
}

// Part is the image for one platform.
type Part struct{ Tag, Platform string }

// Join stores the parts as one image for several platforms.
func (r *Repository) Join(parts []Part, tag string) error {
	var index v1.ImageIndex = empty.Index
	for _, part := range parts {
		platform, err := v1.ParsePlatform(part.Platform)
		if err != nil {
			return err
		}
		manifest, err := remote.Get(r.name.Tag(part.Tag), r.options...)
		if err != nil {
			return r.explain(err)
		}
		image, err := manifest.Image()
		if err != nil {
			return r.explain(err)
		}
		if manifest.MediaType == types.DockerManifestSchema2 {
			index = mutate.IndexMediaType(index, types.DockerManifestList)
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return r.explain(remote.Put(r.name.Tag(tag), index, r.options...))
}

func (r *Repository) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, http.ErrSchemeMismatch) && !r.Insecure:
		return fmt.Errorf("%s speaks plain HTTP: add it to the builder's insecure_registries", r.name.RegistryStr())
	default:
		return fmt.Errorf("registry %s: %w", r.name.RegistryStr(), err)
	}
}
