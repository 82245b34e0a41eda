package images

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"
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

	host := canonicalHost(reference.Domain(named))
	resolved, err := r.lookUp(ctx, host, logins.byHost[host], named)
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

func (r *Registry) lookUp(ctx context.Context, host string, login authn.AuthConfig, named reference.Named) (spec.Image, error) {
	ctx, cancel := context.WithTimeout(ctx, lookupTimeout)
	defer cancel()
	path := reference.Path(named)
	s, err := r.logIn(ctx, host, login, path)
	if err != nil {
		return spec.Image{}, err
	}
	from := repository{session: s, path: path}
	var identifier string
	switch given := reference.TagNameOnly(named).(type) {
	case reference.Digested:
		identifier = given.Digest().String()
	case reference.Tagged:
		identifier = given.Tag()
	}
	digest, err := from.digestOf(ctx, identifier)
	if err != nil {
		return spec.Image{}, err
	}

	found, err := r.contents.get(ctx, from, digest)
	image := spec.Image{Reference: withDigest(named, digest.String()), Pinned: true, Env: found.env, Platforms: found.platforms}
	if err != nil {
		// The nodes may have the image, or reach what the provider cannot.
		image.Note = "its configuration could not be read (" + r.cause(host, err) + "), so the watchdog settings in the image are not known"
	}
	return image, nil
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
	if errors.Is(err, errPlainTokenService) {
		return "the token service of " + host + " speaks plain HTTP: add " + host + " to insecure_registries"
	}
	if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Sprintf("%s: %v: give the provider the registry's CA with SSL_CERT_FILE, or %s", host, untrusted.Err, skip)
	}
	return r.cause(host, err) + ": try again, or " + skip
}

func (r *Registry) cause(host string, err error) string {
	if status := statusOf(err); status != 0 {
		return fmt.Sprintf("%s answered %d %s", host, status, http.StatusText(status))
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return host + " did not answer in time"
	}
	// After the first line the library quotes what a token service sent.
	text, _, _ := strings.Cut(err.Error(), "\n")
	// Where it tried both schemes, it gives the error of TLS and then that of plain HTTP.
	cause, plain, triedBoth := strings.Cut(text, "; ")
	if triedBoth && r.insecure[host] {
		cause = plain
	}
	return fmt.Sprintf("%.300s", cause)
}
