package main

import (
	"context"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/faas-caravan/faas-caravan/builder"
	"github.com/faas-caravan/faas-caravan/builder/buildkit"
	"github.com/faas-caravan/faas-caravan/builder/registry"
)

type builderCommand struct {
	Port port `env:"port" group:"Serving" default:"8080" help:"The port for builds."`
	metricsSetting
	SecretMountPath string `env:"secret_mount_path" group:"Serving" default:"/run/secrets" help:"The directory with the file payload-secret, and perhaps build-secrets-key."`

	AllowedImages      []string `env:"allowed_images" group:"Images" placeholder:"REPOSITORY" help:"The repositories that builds may push to. One that ends in * is a prefix. Required."`
	InsecureRegistries []string `env:"insecure_registries" group:"Images" placeholder:"HOST" help:"Registries spoken to in plain HTTP."`
	DockerConfig       string   `env:"DOCKER_CONFIG" group:"Images" placeholder:"DIR" help:"The directory whose config.json holds the builder's logins."`

	BuildkitHost   string `env:"BUILDKIT_HOST" group:"BuildKit" placeholder:"URL" help:"A buildkitd, at unix://PATH or tcp://HOST:PORT. By default builds run in the engine at DOCKER_HOST."`
	BuildkitTLSDir string `env:"buildkit_tls_dir" group:"BuildKit" placeholder:"DIR" help:"The directory with ca.pem, cert.pem and key.pem for that buildkitd."`
	BuildDir       string `env:"build_dir" group:"BuildKit" default:"/tmp" help:"The directory for requests while they are built. Keep it on BuildKit's disk."`

	MaxContext   memory   `env:"max_context" group:"Limits" default:"1Gi" help:"The size of a request."`
	MaxBuilds    count    `env:"max_builds" group:"Limits" default:"2" help:"How many builds run at once."`
	BuildWait    duration `env:"build_wait" group:"Limits" default:"2m" help:"The time that a build waits for its turn."`
	BuildTimeout duration `env:"build_timeout" group:"Limits" default:"15m" help:"The time for a build, from its first byte to its push."`
	MaxCache     memory   `env:"max_cache" group:"Limits" default:"10Gi" help:"The size that the build cache is trimmed to."`
	MinFreeDisk  memory   `env:"min_free_disk" group:"Limits" default:"2Gi" help:"With less than this free in build_dir, builds fail and the cache is emptied."`

	logSettings
}

func (*builderCommand) Help() string {
	return "It serves `faas-cli up --remote-builder`. Whoever has its payload-secret can run commands in containers on its node.\n\n" +
		"Example:\n\n\tfaas-caravan builder --allowed-images 'registry.example.com/team/*' --secret-mount-path /etc/builder"
}

func (c *builderCommand) Run(ctx context.Context) error {
	words := func(list []string) []string { return strings.Fields(strings.Join(list, " ")) }
	allowed, err := registry.ParseAllowed(words(c.AllowedImages))
	if err != nil {
		return err
	}
	kit, err := c.buildKit(ctx)
	if err != nil {
		return err
	}
	service, err := builder.New(builder.Config{
		SecretDir: c.SecretMountPath, Dir: c.BuildDir, DockerConfigDir: c.DockerConfig, Allowed: allowed, Insecure: words(c.InsecureRegistries),
		MaxContext: int64(c.MaxContext), MaxCache: int64(c.MaxCache), MinFreeDisk: int64(c.MinFreeDisk), MaxBuilds: int(c.MaxBuilds),
		Timeout: time.Duration(c.BuildTimeout), Wait: time.Duration(c.BuildWait), Logger: c.logger(),
	}, kit)
	if err != nil {
		return err
	}
	if _, err := limitMemory(); err != nil {
		return err
	}
	api, err := net.Listen("tcp", ":"+strconv.Itoa(int(c.Port)))
	if err != nil {
		return fmt.Errorf("port: %w", err)
	}
	side, err := net.Listen("tcp", ":"+strconv.Itoa(int(c.MetricsPort)))
	if err != nil {
		return fmt.Errorf("metrics_port: %w", err)
	}
	return service.Run(ctx, api, side)
}

func (c *builderCommand) buildKit(ctx context.Context) (builder.BuildKit, error) {
	if host := strings.TrimSpace(c.BuildkitHost); host != "" {
		return buildkit.NewDaemon(ctx, host, c.BuildkitTLSDir)
	}
	return buildkit.NewEngine(ctx)
}
