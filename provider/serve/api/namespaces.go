package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func (a *API) listNamespaces(_ context.Context, r *request) error {
	names, err := a.config.Control.Namespaces()
	if err != nil {
		return err
	}
	others := func(name string) bool { return !r.caller.Covers(name) }
	return r.reply(fasthttp.StatusOK, slices.DeleteFunc(append([]string{}, names...), others))
}

func (a *API) readNamespace(ctx context.Context, r *request) error {
	namespace, err := namespaceOf(r)
	if err != nil {
		return err
	}
	if namespace, err = a.config.Control.Namespace(ctx, namespace.Name); err != nil {
		return err
	}
	return r.reply(fasthttp.StatusOK, namespace)
}

func (a *API) createNamespace(ctx context.Context, r *request) error {
	return writeNamespace(ctx, r, a.config.Control.CreateNamespace)
}

func (a *API) updateNamespace(ctx context.Context, r *request) error {
	return writeNamespace(ctx, r, a.config.Control.UpdateNamespace)
}

func (a *API) deleteNamespace(ctx context.Context, r *request) error {
	return writeNamespace(ctx, r, func(ctx context.Context, namespace spec.Namespace) error {
		return a.config.Control.DeleteNamespace(ctx, namespace.Name)
	})
}

func writeNamespace(ctx context.Context, r *request, write func(context.Context, spec.Namespace) error) error {
	namespace, err := namespaceOf(r)
	if err != nil {
		return err
	}
	return r.accept(write(ctx, namespace))
}

// namespaceOf takes the name from the path or the body. Here an empty one is a
// mistake, not the default namespace.
func namespaceOf(r *request) (namespace spec.Namespace, err error) {
	if len(r.body) > 0 || r.IsPut() {
		if namespace, err = decode[spec.Namespace](r); err != nil {
			return namespace, err
		}
	}
	name, err := agree("name", r.name, namespace.Name)
	if err != nil {
		return namespace, err
	}
	if name == "" {
		return namespace, orchestrators.Invalid("name: the namespace's name is missing")
	}
	if namespace.Name, err = spec.ParseNamespace(name); err != nil {
		return namespace, err
	}
	r.subject = namespace.Name
	return namespace, cmp.Or(r.caller.Check(r.route.needs, namespace.Name), namespace.Check())
}
