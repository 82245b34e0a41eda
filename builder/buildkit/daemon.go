package buildkit

import (
	"context"
	"fmt"
	"net/url"
	"path/filepath"
	"strconv"

	"github.com/moby/buildkit/client"
)

// Daemon is a buildkitd, which pushes by itself.
type Daemon struct {
	solver
	address string
}

// NewDaemon connects on first use. tlsDir, if set, holds ca.pem, cert.pem and key.pem.
func NewDaemon(ctx context.Context, address, tlsDir string) (*Daemon, error) {
	parsed, err := url.Parse(address)
	if err != nil || parsed.Scheme != "unix" && parsed.Scheme != "tcp" {
		return nil, fmt.Errorf("BUILDKIT_HOST is %q: write it like unix:///run/buildkit/buildkitd.sock or tcp://buildkitd:1234", address)
	}
	options := []client.ClientOpt{quickReconnect}
	if tlsDir != "" {
		options = append(options,
			client.WithServerConfig(parsed.Hostname(), filepath.Join(tlsDir, "ca.pem")),
			client.WithCredentials(filepath.Join(tlsDir, "cert.pem"), filepath.Join(tlsDir, "key.pem")))
	}
	connection, err := client.New(ctx, address, options...)
	if err != nil {
		return nil, fmt.Errorf("BUILDKIT_HOST: %w", err)
	}
	return &Daemon{solver{connection}, address}, nil
}

// Check returns why no build could run.
func (d *Daemon) Check(ctx context.Context) error {
	if _, err := d.client.Info(ctx); err != nil {
		return fmt.Errorf("no buildkitd answers at %s: %w", d.address, err)
	}
	return nil
}

// Build builds, and pushes if asked to.
func (d *Daemon) Build(ctx context.Context, b Build) error {
	return d.solve(ctx, b, client.ExportEntry{Type: client.ExporterImage, Attrs: map[string]string{
		"name": b.Image.String(), "push": "true", "store": "false", "registry.insecure": strconv.FormatBool(b.Insecure),
	}})
}
