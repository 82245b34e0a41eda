package nomad

import (
	"errors"
	"net/http"
	"slices"
	"strings"

	"github.com/hashicorp/nomad/api"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/orchestrators/internal/lines"
)

// classify gives a kind to the SDK's error from trying to do action. It never
// returns ErrNotFound: only a caller knows the words that mean it.
func classify(action string, err error) error {
	if err == nil {
		return nil
	}
	if _, stale := errors.AsType[api.ErrCASConflict](err); stale || answerContains(err, api.RegisterEnforceIndexErrPrefix) {
		return orchestrators.Errorf(orchestrators.ErrConflict, "cannot %s: another write came first", action)
	}
	answer, answered := errors.AsType[api.UnexpectedResponseError](err)
	switch {
	case !answered:
		return orchestrators.Errorf(orchestrators.ErrUnavailable, "cannot %s: %w", action, err)
	case tokenRefused(err):
		// A policy can be fixed, so the same request may yet succeed.
		return orchestrators.Errorf(orchestrators.ErrUnavailable, "cannot %s: Nomad refused the token: %s", action, lines.Join(answer.Body()))
	case answer.StatusCode() == http.StatusTooManyRequests:
		return orchestrators.Errorf(orchestrators.ErrUnavailable,
			"cannot %s: Nomad answered 429 Too Many Requests; raise limits.http_max_conns_per_client if it goes on", action)
	case answer.StatusCode() == http.StatusBadRequest:
		return orchestrators.Invalid("cannot %s: %s", action, lines.Join(answer.Body()))
	}
	return orchestrators.Errorf(orchestrators.ErrUnavailable, "cannot %s: Nomad answered %d: %s", action, answer.StatusCode(), lines.Join(answer.Body()))
}

// classifySubmission is classify for a request that carries a job. Nomad
// answers 500 to a job that fails its validation.
func classifySubmission(action string, err error) error {
	answer, _ := errors.AsType[api.UnexpectedResponseError](err)
	if answerContains(err, "error occurred:", "errors occurred:", "nonexistent node pool", "job_max_count") {
		return orchestrators.Invalid("cannot %s: %s", action, lines.Join(answer.Body()))
	}
	return classify(action, err)
}

// answerContains reports whether err is an answer from Nomad that holds one of the phrases.
func answerContains(err error, phrases ...string) bool {
	answer, answered := errors.AsType[api.UnexpectedResponseError](err)
	return answered && containsAny(answer.Body(), phrases...)
}

// tokenRefused reports whether Nomad turned the token down. Some endpoints say so with a 500.
func tokenRefused(err error) bool {
	answer, _ := errors.AsType[api.UnexpectedResponseError](err)
	return answer.StatusCode() == http.StatusForbidden || answer.StatusCode() == http.StatusUnauthorized ||
		answerContains(err, api.PermissionDeniedErrorContent, "ACL token not found", "ACL token expired")
}

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}
