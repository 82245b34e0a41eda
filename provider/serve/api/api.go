// Package api serves the OpenFaaS provider API: /healthz, all of /system/, and the cancelling of async calls.
package api

import (
	"context"
	"fmt"
	"runtime"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/types"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
	"github.com/faas-caravan/faas-caravan/provider/serve/access"
)

// Control reads and changes the installation. Its errors are of the kinds in
// package orchestrators, and their text is shown to the user.
type Control interface {
	Functions
	Secrets
	Namespaces
}

// Writes changes functions, in one author's name.
type Writes interface {
	Deploy(ctx context.Context, id spec.ID, s *spec.Spec) error
	// Update returns ErrNotFound only if the function is absent: clients then deploy it.
	Update(ctx context.Context, id spec.ID, s *spec.Spec) error
	// Undo returns to a revision, or with zero to the previous good one.
	Undo(ctx context.Context, id spec.ID, to int) (restored int, err error)
	// Promote and Abort move a rollout on or end it, and return its revision.
	Promote(ctx context.Context, id spec.ID) (revision int, err error)
	Abort(ctx context.Context, id spec.ID) (revision int, err error)
	Scale(ctx context.Context, id spec.ID, replicas int) error
	Delete(ctx context.Context, id spec.ID) error
}

// Functions is the part of Control that reads functions.
type Functions interface {
	Status(ctx context.Context, id spec.ID) (report.Function, error)
	List(namespace string) ([]report.Function, error)
	// All lists every namespace, in no order. The slice is the caller's.
	All() []report.Function
	Replicas(ctx context.Context, id spec.ID) ([]report.Replica, error)
	// Usage returns nil if it is unknown. Replicas then has the same figures.
	Usage(ctx context.Context, id spec.ID) *report.Usage
	// History lists revisions oldest first.
	History(ctx context.Context, id spec.ID) ([]report.Revision, error)
	Events(ctx context.Context, id spec.ID) ([]report.Event, error)
}

// Secrets is the part of Control that concerns secrets.
type Secrets interface {
	CreateSecret(ctx context.Context, id spec.ID, value []byte) error
	UpdateSecret(ctx context.Context, id spec.ID, value []byte) error
	DeleteSecret(ctx context.Context, id spec.ID) error
	Secrets(namespace string) ([]string, error)
}

// Namespaces is the part of Control that concerns namespaces.
type Namespaces interface {
	CreateNamespace(ctx context.Context, namespace spec.Namespace) error
	UpdateNamespace(ctx context.Context, namespace spec.Namespace) error
	DeleteNamespace(ctx context.Context, name string) error
	Namespace(ctx context.Context, name string) (spec.Namespace, error)
	Namespaces() ([]string, error)
}

// Config is what the API serves.
type Config struct {
	Control Control
	Queue   Queue
	Logs    *logs.Logs
	// WritesBy returns the writes of the caller with that name.
	WritesBy func(author string) Writes
	Tokens   Tokens
	Guard    *access.Guard
	// Standalone gives /system/info the gateway's shape.
	Standalone                    bool
	Orchestrator, Release, Commit string
	// Ready returns why the provider should not be sent calls, or nil.
	Ready  func() error
	Logger hclog.Logger
}

// API answers management requests.
type API struct {
	config Config
	routes map[string][]route
}

// New returns the API.
func New(config Config) *API {
	a := &API{config: config}
	a.routes = a.routeTable()
	return a
}

// Serve answers any request that is not a call to a function.
func (a *API) Serve(c *fasthttp.RequestCtx) {
	r := &request{RequestCtx: c}
	a.finish(r, a.dispatch(r))
	// What is left of a streamed body would be read as the next request.
	if length := c.Request.Header.ContentLength(); !r.bodyRead && (length > 0 || length == chunked) {
		c.SetConnectionClose()
	}
}

func (a *API) finish(r *request, err error) {
	if err != nil {
		a.refuse(r, err)
	}
	a.logWrite(r)
}

// logWrite leaves out the body and the answer, which may hold values.
func (a *API) logWrite(r *request) {
	if r.route.handle == nil || r.IsGet() {
		return
	}
	a.config.Logger.Info("write", "author", r.caller.Name, "method", r.route.method, "path", fmt.Sprintf("%.200s", r.Path()),
		"of", r.subject, "status", r.Response.StatusCode(), "from", r.RemoteIP().String())
}

func (a *API) health(r *request) error {
	if err := a.config.Ready(); err != nil {
		return refusal{fasthttp.StatusServiceUnavailable, "not ready: " + err.Error()}
	}
	r.replyText(fasthttp.StatusOK, "OK")
	return nil
}

func (a *API) info(_ context.Context, r *request) error {
	version := &types.VersionInfo{Release: a.config.Release, SHA: a.config.Commit}
	provider := types.ProviderInfo{Name: "faas-caravan", Orchestration: a.config.Orchestrator, Version: version}
	if !a.config.Standalone {
		return r.reply(fasthttp.StatusOK, provider)
	}
	return r.reply(fasthttp.StatusOK, struct {
		Provider types.ProviderInfo `json:"provider"`
		Version  *types.VersionInfo `json:"version"`
		Arch     string             `json:"arch"`
	}{provider, version, runtime.GOARCH})
}
