package images

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Resolve pins an image to the digest that its tag has now. An image that the
// registry does not show runs by its tag, since it may be loaded on the nodes.
func (r *Registry) Resolve(ctx context.Context, image string) (spec.Image, error) {
	named, err := parseImage(image)
	if err != nil {
		return spec.Image{}, err
	}
	if !r.pin {
		return asWritten(image, named, "pin_images is false"), nil
	}
	logins, err := r.logins.read()
	if err != nil {
		return spec.Image{}, err
	}

	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	host := canonicalHost(reference.Domain(named))
	e, err := r.endpoint(host, logins.byHost[host])
	if err != nil {
		return spec.Image{}, orchestrators.Invalid("image %q: %w", image, err)
	}
	resolved, err := r.lookUp(ctx, e, named)
	switch status := statusOf(err); {
	case err == nil:
		return resolved, nil
	case status == http.StatusNotFound:
		return asWritten(image, named, host+" answered \"not found\""), nil
	case isDenial(status):
		return asWritten(image, named, host+" answered \"denied\""), nil
	}
	return spec.Image{}, orchestrators.Errorf(orchestrators.ErrUnavailable, "cannot look up image %s: %s", image, r.explain(host, err))
}

func (r *Registry) lookUp(ctx context.Context, e endpoint, named reference.Named) (spec.Image, error) {
	// One quick retry: whoever deploys is waiting, and is told the cause.
	puller, err := remote.NewPuller(remote.WithTransport(e.transport), remote.WithAuth(e.auth), remote.WithUserAgent("faas-caravan"),
		remote.WithRetryBackoff(remote.Backoff{Duration: lookupTimeout / 40, Steps: 2}))
	if err != nil {
		return spec.Image{}, err
	}
	repository := e.registry.Repo(reference.Path(named))
	var target name.Reference
	switch given := reference.TagNameOnly(named).(type) {
	case reference.Digested:
		target = repository.Digest(given.Digest().String())
	case reference.Tagged:
		target = repository.Tag(given.Tag())
	}
	// Docker Hub does not count a HEAD against its limit on pulls.
	head, err := puller.Head(ctx, target)
	if err != nil {
		return spec.Image{}, err
	}
	env, err := r.environments.get(ctx, puller, repository.Digest(head.Digest.String()))
	if err != nil {
		// Not wrapped: the image exists, so this must not be read as "not found".
		return spec.Image{}, errors.New("reading its configuration: " + err.Error())
	}
	return spec.Image{Reference: withDigest(named, head.Digest.String()), Pinned: true, Env: env}, nil
}

func asWritten(image string, named reference.Named, why string) spec.Image {
	if digested, ok := named.(reference.Digested); ok {
		return spec.Image{Reference: withDigest(named, digested.Digest().String()), Pinned: true}
	}
	return spec.Image{Reference: image, Note: why + ", so the image runs by its tag and every deploy rolls it out"}
}

// withDigest leaves out the tag, so that no platform can pull by it instead.
func withDigest(named reference.Named, digest string) string {
	return reference.FamiliarName(named) + "@" + digest
}

// statusOf returns the HTTP status that a registry refused with, or zero.
func statusOf(err error) int {
	if refusal, ok := errors.AsType[*transport.Error](err); ok {
		return refusal.StatusCode
	}
	return 0
}

func isDenial(status int) bool {
	return status == http.StatusUnauthorized || status == http.StatusForbidden
}

// explain gives the cause and the fix when a registry could not be asked.
func (r *Registry) explain(host string, err error) string {
	const skip = "set pin_images=false to skip the lookup"
	if errors.Is(err, http.ErrSchemeMismatch) && !r.insecure[host] {
		return host + " speaks plain HTTP: add it to insecure_registries"
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("%s: %v: give the provider the registry's CA with SSL_CERT_FILE, or %s", host, untrusted.Err, skip)
	}
	// Where the library tried both schemes, it gives the error of TLS and then that of plain HTTP.
	cause, plain, triedBoth := strings.Cut(err.Error(), "; ")
	if triedBoth && r.insecure[host] {
		cause = plain
	}
	if status := statusOf(err); status != 0 {
		cause = fmt.Sprintf("%s answered %d %s", host, status, http.StatusText(status))
	} else if errors.Is(err, context.DeadlineExceeded) {
		cause = host + " did not answer in time"
	}
	return fmt.Sprintf("%.300s: try again, or %s", cause, skip)
}
