package buildkit

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/distribution/reference"
	"github.com/docker/docker/api/types/image"
	"github.com/docker/docker/api/types/registry"
	docker "github.com/docker/docker/client"
	embedded "github.com/docker/docker/client/buildkit"
	"github.com/moby/buildkit/client"
)

// Engine is the BuildKit inside a Docker engine. That cannot push, so the image goes through the engine's store.
type Engine struct {
	solver
	docker *docker.Client
}

// NewEngine connects, on first use, to the engine that Docker's own variables name.
func NewEngine(ctx context.Context) (*Engine, error) {
	engine, err := docker.NewClientWithOpts(docker.FromEnv, docker.WithAPIVersionNegotiation())
	if err != nil {
		return nil, fmt.Errorf("DOCKER_HOST: %w", err)
	}
	connection, err := client.New(ctx, "", append(embedded.ClientOpts(engine), quickReconnect)...)
	if err != nil {
		return nil, err
	}
	return &Engine{solver{connection}, engine}, nil
}

// Check returns why no build could run.
func (e *Engine) Check(ctx context.Context) error {
	if _, err := e.docker.Ping(ctx); err != nil {
		return fmt.Errorf("no Docker engine answers at %s: mount its socket, or set DOCKER_HOST or BUILDKIT_HOST: %w", e.docker.DaemonHost(), err)
	}
	return nil
}

// Build builds, and pushes if asked to.
func (e *Engine) Build(ctx context.Context, b Build) error {
	export := client.ExportEntry{Type: "moby", Attrs: map[string]string{"name": b.Image.String()}}
	if !b.Push {
		return e.solve(ctx, b, export)
	}
	defer e.remove(ctx, b.Image)
	if err := e.solve(ctx, b, export); err != nil {
		return err
	}
	err := e.push(ctx, b)
	host := reference.Domain(b.Image)
	switch {
	case err == nil:
		return nil
	case strings.Contains(err.Error(), "HTTP response to HTTPS client"):
		return fmt.Errorf("%s speaks plain HTTP: add it to insecure-registries in the daemon.json of the builder's engine", host)
	case b.Logins.For(host).Username == "":
		return fmt.Errorf("push to %s, for which the builder's DOCKER_CONFIG has no login: %w", host, err)
	default:
		return fmt.Errorf("push to %s: %w", host, err)
	}
}

// remove leaves the layers to the build cache, which is bounded. It ends before the build does,
// since a deploy may pull the same image onto this node. The engine keeps an image that a container uses.
func (e *Engine) remove(ctx context.Context, name reference.Named) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	_, _ = e.docker.ImageRemove(ctx, name.String(), image.RemoveOptions{})
}

func (e *Engine) push(ctx context.Context, b Build) error {
	host := reference.Domain(b.Image)
	login := b.Logins.For(host)
	encoded, err := registry.EncodeAuthConfig(registry.AuthConfig{
		ServerAddress: host, Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken,
	})
	if err != nil {
		return err
	}
	b.Log("pushing to " + b.Image.Name())
	stream, err := e.docker.ImagePush(ctx, b.Image.String(), image.PushOptions{RegistryAuth: encoded})
	if err != nil {
		return err
	}
	defer stream.Close()
	for messages := json.NewDecoder(stream); ; {
		var message struct {
			ID, Status  string
			ErrorDetail struct{ Message string }
		}
		switch err := messages.Decode(&message); {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case message.ErrorDetail.Message != "":
			return errors.New(message.ErrorDetail.Message)
		case message.Status == "Pushed":
			b.Log("pushed layer " + message.ID)
		}
	}
}
