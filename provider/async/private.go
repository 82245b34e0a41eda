package async

import (
	"context"
	"errors"
	"fmt"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// errPrivateCallback is for a function that was not yet private when the call was submitted, or that a reply names.
var errPrivateCallback = errors.New("it leads to a private function, and the call came with no token for that namespace")

// callerAt returns the name that the function is to be told, or a *token.Refusal if it is private and the caller may not call it.
func (q *Queue) callerAt(ctx context.Context, function spec.ID, caller token.Caller) (name string, err error) {
	settings, err := q.config.Find(ctx, function)
	refusal := caller.Check(token.Invoke, function.Namespace)
	if refusal == nil {
		return caller.Name, err
	}
	if settings.Private {
		return "", refusal
	}
	return "", err
}

// callbackCaller is callerAt for a callback's URL, which may name any host, or a function that is yet to be deployed.
func (q *Queue) callbackCaller(ctx context.Context, url string, caller token.Caller) (name string, err error) {
	target, err := q.config.CallbackAllow.Parse(url)
	if err != nil {
		return "", orchestrators.Invalid("%s: %w", headerCallbackURL, err)
	}
	function, _, _, ok := proxy.ParseTarget([]byte(target.URL.RequestURI()), target.Route)
	if target.Route == "" || !ok {
		return "", nil
	}
	name, err = q.callerAt(ctx, function, caller)
	if refusal, ok := errors.AsType[*token.Refusal](err); ok {
		return "", fmt.Errorf("%s: %w", headerCallbackURL, refusal)
	}
	return name, nil
}

// trusted may call the function's namespace, and no other. With no name it is the provider's own.
func trusted(name string, function spec.ID) token.Caller {
	return token.Caller{Name: name, Role: token.Invoke, Namespaces: []string{function.Namespace}}
}

func asCallbackError(err error) error {
	if _, refused := errors.AsType[*token.Refusal](err); refused {
		return errPrivateCallback
	}
	return err
}
