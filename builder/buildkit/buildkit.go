// Package buildkit runs builds, in a Docker engine's own BuildKit or in a buildkitd.
package buildkit

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/moby/buildkit/client"
	"github.com/moby/buildkit/session"
	"github.com/moby/buildkit/session/auth"
	"github.com/moby/buildkit/session/secrets/secretsprovider"
	"github.com/tonistiigi/fsutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/faas-caravan/faas-caravan/builder/registry"
)

// Build is one image for one platform.
type Build struct {
	Image    reference.NamedTagged
	Context  fsutil.FS
	Args     map[string]string
	Platform string
	Secrets  map[string][]byte
	Logins   registry.Logins
	// Pins maps an image, in its shortest spelling, to the reference with a digest that stands for it.
	Pins map[string]string
	// Pull prefers a registry's image to the engine's copy.
	Pull bool
	// NoCache runs every step again.
	NoCache bool
	// Push is false for a build whose result is not kept.
	Push bool
	// Insecure lets the push use plain HTTP.
	Insecure bool
	// Log takes each line of progress, with the secrets hidden. No line is longer than MaxLine.
	Log func(line string)
}

// solver is what an engine and a buildkitd have in common.
type solver struct{ client *client.Client }

// solve grants no entitlement, so BuildKit refuses the host's network and insecure mode.
func (s solver) solve(ctx context.Context, b Build, export client.ExportEntry) error {
	options := client.SolveOpt{
		Frontend:      "dockerfile.v0",
		FrontendAttrs: map[string]string{"platform": b.Platform},
		LocalMounts:   map[string]fsutil.FS{"context": b.Context, "dockerfile": b.Context},
		Session:       []session.Attachable{&loginServer{logins: b.Logins}, secretsprovider.FromMap(b.Secrets)},
		SharedKey:     b.Image.Name(), // only files that changed since this repository's last build are sent
		Internal:      true,           // or BuildKit's history would keep the log, with any secret that a step printed
	}
	for name, value := range b.Args {
		options.FrontendAttrs["build-arg:"+name] = value
	}
	for name, pinned := range b.Pins {
		options.FrontendAttrs["context:"+name] = "docker-image://" + pinned
	}
	if b.Pull {
		options.FrontendAttrs["image-resolve-mode"] = "pull"
	}
	if b.NoCache {
		options.FrontendAttrs["no-cache"] = ""
	}
	if b.Push {
		options.Exports = []client.ExportEntry{export}
	}

	log := newProgress(b.Secrets, b.Log)
	statuses, logged := make(chan *client.SolveStatus), make(chan struct{})
	go func() {
		defer close(logged)
		for status := range statuses {
			log.take(status)
		}
	}()
	_, err := s.client.Solve(ctx, nil, options, statuses)
	<-logged
	log.flush()
	if err != nil {
		return errors.New(log.explain(strings.TrimPrefix(err.Error(), "failed to solve: ")))
	}
	return nil
}

// Prune removes the least used of the build cache, until it is no larger than keep.
func (s solver) Prune(ctx context.Context, keep int64) error {
	if err := s.client.Prune(ctx, nil, client.PruneAll, client.WithKeepOpt(0, keep, keep, 0)); err != nil {
		return fmt.Errorf("prune the build cache: %w", err)
	}
	return nil
}

// loginServer answers BuildKit when a registry asks it for a login. Neither a step nor a frontend can ask.
type loginServer struct {
	auth.UnimplementedAuthServer
	logins registry.Logins
}

func (l *loginServer) Register(server *grpc.Server) { auth.RegisterAuthServer(server, l) }

func (l *loginServer) Credentials(_ context.Context, request *auth.CredentialsRequest) (*auth.CredentialsResponse, error) {
	login := l.logins.For(request.Host)
	if login.IdentityToken != "" {
		return &auth.CredentialsResponse{Secret: login.IdentityToken}, nil
	}
	return &auth.CredentialsResponse{Username: login.Username, Secret: login.Password}, nil
}

// quickReconnect stops gRPC from waiting up to two minutes before it finds that BuildKit is back.
var quickReconnect = client.WithGRPCDialOption(grpc.WithConnectParams(grpc.ConnectParams{
	Backoff:           backoff.Config{BaseDelay: time.Second, Multiplier: 1, MaxDelay: time.Second},
	MinConnectTimeout: 20 * time.Second,
}))
