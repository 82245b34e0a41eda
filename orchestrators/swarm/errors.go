package swarm

import (
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"regexp"

	"github.com/containerd/errdefs"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

var (
	// A 404 in other words is a proxy's, or is about an unknown path.
	notFoundText = regexp.MustCompile(`\b(config|secret|service|task) \S+ not found|could not find secret`)
	// Swarm gives these the statuses 400 and 500.
	conflictText      = regexp.MustCompile(`update out of sequence|name conflicts with an existing object|is in use by the following`)
	secretMissingText = regexp.MustCompile(`\bsecrets? not found: `)
	// A 400 in other words may be a proxy's, or follow an upgrade of the engine.
	invalidText = regexp.MustCompile(`code = InvalidArgument`)

	errorPrefix = regexp.MustCompile(`Error response from daemon: |rpc error: code = \w+ desc = `)
)

// classify gives an error of the SDK its kind. It keeps nil.
func classify(err error) error {
	if err == nil {
		return nil
	}
	kind := orchestrators.ErrUnavailable
	switch text := err.Error(); {
	case errdefs.IsNotFound(err) && notFoundText.MatchString(text), secretMissingText.MatchString(text):
		kind = orchestrators.ErrNotFound
	case errdefs.IsConflict(err), conflictText.MatchString(text):
		kind = orchestrators.ErrConflict
	case invalidText.MatchString(text):
		kind = orchestrators.ErrInvalid
	}
	return orchestrators.Errorf(kind, "%w", engineError{err})
}

// engineError is an error of the SDK, on one line and without its prefix.
type engineError struct{ error }

func (e engineError) Error() string {
	return lines.Join(errorPrefix.ReplaceAllString(e.error.Error(), ""))
}
func (e engineError) Unwrap() error { return e.error }

func isNotFound(err error) bool { return errors.Is(err, orchestrators.ErrNotFound) }

func notFound(format string, args ...any) error {
	return orchestrators.Errorf(orchestrators.ErrNotFound, format, args...)
}

// setupError is an error that Examine can split into a detail and a fix.
type setupError struct {
	kind        error
	detail, fix string
}

func (p setupError) Error() string { return p.detail + ": " + p.fix }
func (p setupError) Unwrap() error { return p.kind }

func misconfigured(detail, fix string) error {
	return setupError{orchestrators.ErrInvalid, detail, fix}
}
func unavailable(detail, fix string) error {
	return setupError{orchestrators.ErrUnavailable, detail, fix}
}

// unreachable explains the failure of the first request to the engine.
func (d *Driver) unreachable(err error) error {
	detail := fmt.Sprintf("cannot use the Docker engine at %s (%v)", d.engine.DaemonHost(), engineError{err})
	var certificate *tls.CertificateVerificationError
	switch {
	case errors.Is(err, os.ErrPermission):
		return misconfigured(detail, "run as root or in the group that owns the socket")
	case errors.As(err, &certificate), errdefs.IsInvalidArgument(err):
		return misconfigured(detail, "check DOCKER_CERT_PATH and DOCKER_TLS_VERIFY, and leave DOCKER_API_VERSION unset")
	case errdefs.IsPermissionDenied(err), errdefs.IsUnauthorized(err):
		return misconfigured(detail, "let this client use the engine's API")
	}
	return unavailable(detail, "start the engine, mount /var/run/docker.sock, or set DOCKER_HOST to a Swarm manager")
}
