package orchestrators

import (
	"errors"
	"fmt"
)

// The kinds of error. Test for them with errors.Is.
var (
	// ErrNotFound means that the orchestrator said the object does not exist.
	// An outage or a refused token is never ErrNotFound.
	ErrNotFound = errors.New("not found")
	// ErrConflict means that the object exists, is in use, or has another version.
	ErrConflict = errors.New("conflict")
	// ErrInvalid means that the same request will never succeed.
	ErrInvalid = errors.New("invalid")
	// ErrUnavailable means that there was no usable answer. A write may or may not have happened.
	ErrUnavailable = errors.New("unavailable")
)

// Errorf returns an error of the given kind whose text is only the message,
// so that it can be shown to a user as it is.
func Errorf(kind error, format string, args ...any) error {
	return classified{kind: kind, cause: fmt.Errorf(format, args...)}
}

// Invalid returns an ErrInvalid with that message.
func Invalid(format string, args ...any) error { return Errorf(ErrInvalid, format, args...) }

// NoAnswer is the error for a wait on the orchestrator that its context ended.
func NoAnswer(cause error) error {
	return Errorf(ErrUnavailable, "the orchestrator is not answering: %w", cause)
}

// IgnoreNotFound returns err unless it is an ErrNotFound.
func IgnoreNotFound(err error) error {
	if errors.Is(err, ErrNotFound) {
		return nil
	}
	return err
}

type classified struct{ kind, cause error }

func (e classified) Error() string   { return e.cause.Error() }
func (e classified) Unwrap() []error { return []error{e.kind, e.cause} }
