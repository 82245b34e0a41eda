package api

import (
	"maps"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/model/token"
)

// hiddenValue stands for a variable's value that the caller may not see.
const hiddenValue = "(hidden)"

// permit passes on a parsed ID if the caller has the route's role in its namespace.
func (r *request) permit(id spec.ID, err error) (spec.ID, error) {
	if err != nil {
		return id, err
	}
	r.subject = id.String()
	return id, r.caller.Check(r.route.needs, id.Namespace)
}

// listedNamespace returns the one that a list is of, and whether the caller may view it. Asking by name for one
// that it may not is an error. Asking for none is not, since `faas-cli login` does that with any token.
func (r *request) listedNamespace() (namespace string, visible bool, err error) {
	if namespace, err = spec.ParseNamespace(r.query("namespace")); err != nil {
		return "", false, err
	}
	if r.query("namespace") != "" {
		err = r.caller.Check(token.View, namespace)
	}
	return namespace, r.caller.May(token.View, namespace), err
}

// replyNone answers with an empty list, unless there is an error.
func (r *request) replyNone(err error) error {
	if err != nil {
		return err
	}
	return r.reply(fasthttp.StatusOK, []struct{}{})
}

// scope lists the caller's namespaces, in which an empty one means any.
func (r *request) scope() []string {
	if r.caller.Everywhere() {
		return []string{""}
	}
	return r.caller.Namespaces
}

// seesValues reports whether the caller may read the values of variables. Whoever may deploy could print them.
func (r *request) seesValues() bool { return r.caller.CheckRole(token.Deploy) == nil }

// visible returns the spec as the caller may see it.
func (r *request) visible(s *spec.Spec) *spec.Spec {
	if r.seesValues() {
		return s
	}
	hidden := *s
	hidden.Sent.Env = maps.Clone(s.Sent.Env)
	for name := range hidden.Sent.Env {
		hidden.Sent.Env[name] = hiddenValue
	}
	if hidden.Sent.EnvProcess != "" {
		hidden.Sent.EnvProcess = hiddenValue
	}
	return &hidden
}
