// Package api serves the OpenFaaS provider API: /healthz, all of /system/, and the cancelling of async calls.
package api

import (
	"context"
	"runtime"

	"github.com/hashicorp/go-hclog"
	"github.com/openfaas/faas-provider/auth"
	"github.com/openfaas/faas-provider/types"
	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/cluster/logs"
	"github.com/faas-caravan/faas-caravan/provider/model/report"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// Control reads and changes the installation. Its errors are of the kinds in
// package orchestrators, and their text is shown to the user.
type Control interface {
	Functions
	Secrets
	Namespaces
}

// Functions is the part of Control that concerns functions.
type Functions interface {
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
	Status(ctx context.Context, id spec.ID) (report.Function, error)
	List(namespace string) ([]report.Function, error)
	Replicas(ctx context.Context, id spec.ID) ([]report.Replica, error)
	// History lists revisions oldest first.
	History(ctx context.Context, id spec.ID) ([]report.Revision, error)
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
	// Credentials guard all of /system/. Nil leaves it open.
	Credentials *auth.BasicAuthCredentials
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
	guard  guard
	routes map[string][]route
}

// New returns the API.
func New(config Config) *API {
	a := &API{config: config, guard: newGuard(config.Credentials)}
	a.routes = a.routeTable()
	return a
}

// Serve answers any request that is not a call to a function.
func (a *API) Serve(c *fasthttp.RequestCtx) {
	r := &request{RequestCtx: c}
	if err := a.dispatch(r); err != nil {
		a.refuse(r, err)
	}
	// What is left of a streamed body would be read as the next request.
	if length := c.Request.Header.ContentLength(); !r.bodyRead && (length > 0 || length == chunked) {
		c.SetConnectionClose()
	}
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
