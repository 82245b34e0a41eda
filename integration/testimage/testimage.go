// Package testimage builds images of the test function and pushes them to a
// test registry, without a Docker engine.
package testimage

import (
	"archive/tar"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"sync"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

const (
	functionPackage = "github.com/faas-caravan/faas-caravan/integration/testfunction"
	entrypoint      = "/function"
	stepPackage     = "github.com/faas-caravan/faas-caravan/integration/testimage/step"
)

// Variant is what sets one image of the test function apart from another.
type Variant struct {
	// Healthcheck is the interval of the image's HEALTHCHECK; zero leaves it out.
	Healthcheck time.Duration
	// Env is the image's environment, as NAME=value. Pushing a tag again with
	// another "version=" gives it other content.
	Env []string
	// Arch, if set, is the architecture that the image claims in place of this machine's.
	Arch string
	// Step adds /step, for the RUN lines of a build that starts from this image.
	Step bool
}

// The variants that stand for the official templates.
var (
	Plain           = Variant{}
	Healthcheck     = Variant{Healthcheck: 3 * time.Second}
	SlowHealthcheck = Variant{Healthcheck: 30 * time.Second}
	HTTPMode        = Variant{Env: []string{"mode=http", "upstream_url=http://127.0.0.1:8082"}}
)

// Registry is a test registry, spoken to in plain HTTP.
type Registry struct {
	Address, User, Password string
}

// Open is the registry that needs no login, from the exports of `scripts/cluster env`.
func Open() Registry { return Registry{Address: os.Getenv("TEST_REGISTRY")} }

// Private is the registry that requires a login, from the same exports.
func Private() Registry {
	return Registry{
		Address:  os.Getenv("TEST_PRIVATE_REGISTRY"),
		User:     os.Getenv("TEST_PRIVATE_REGISTRY_USER"),
		Password: os.Getenv("TEST_PRIVATE_REGISTRY_PASSWORD"),
	}
}

// Image names a pushed image in both ways, each with the registry's address.
type Image struct {
	Tag    string // registry/repository:tag
	Digest string // registry/repository@sha256:...
}

// Push stores the variant as repository:tag, replacing what the tag held.
func (r Registry) Push(ctx context.Context, repositoryAndTag string, variant Variant) (Image, error) {
	if r.Address == "" {
		return Image{}, errors.New(`no test registry: run scripts/cluster up, then eval "$(scripts/cluster env)"`)
	}
	tag, err := name.NewTag(r.Address+"/"+repositoryAndTag, name.Insecure)
	if err != nil {
		return Image{}, err
	}
	image, err := variant.build()
	if err != nil {
		return Image{}, err
	}
	login := authn.Anonymous
	if r.User != "" {
		login = &authn.Basic{Username: r.User, Password: r.Password}
	}
	if err := remote.Write(tag, image, remote.WithContext(ctx), remote.WithAuth(login)); err != nil {
		return Image{}, fmt.Errorf("push %s: %w", tag, err)
	}
	digest, err := image.Digest()
	if err != nil {
		return Image{}, err
	}
	return Image{Tag: tag.Name(), Digest: tag.Digest(digest.String()).Name()}, nil
}

func (v Variant) build() (v1.Image, error) {
	layer, err := functionLayer()
	if err != nil {
		return nil, err
	}
	config := v1.Config{Cmd: []string{entrypoint}, User: "1000:1000", Env: v.Env}
	if v.Healthcheck > 0 {
		config.Healthcheck = &v1.HealthConfig{Test: []string{"CMD", entrypoint, "-run-healthcheck"}, Interval: v.Healthcheck}
	}
	image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: cmp.Or(v.Arch, runtime.GOARCH), RootFS: v1.RootFS{Type: "layers"}, Config: config,
	})
	if err != nil {
		return nil, err
	}
	if !v.Step {
		return mutate.AppendLayers(image, layer)
	}
	step, err := stepLayer()
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer, step)
}

// Every variant shares these.
var (
	functionLayer = sync.OnceValues(func() (v1.Layer, error) { return programLayer(functionPackage, entrypoint) })
	stepLayer     = sync.OnceValues(func() (v1.Layer, error) { return programLayer(stepPackage, "/step") })
)

// programLayer holds a binary, and a /tmp for the function's lock file.
func programLayer(pkg, path string) (v1.Layer, error) {
	binary, err := compile(pkg)
	if err != nil {
		return nil, err
	}
	var archive bytes.Buffer
	files := tar.NewWriter(&archive)
	tmpErr := files.WriteHeader(&tar.Header{Name: "tmp/", Typeflag: tar.TypeDir, Mode: 0o1777})
	headerErr := files.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(binary))})
	_, contentErr := files.Write(binary)
	if err := errors.Join(tmpErr, headerErr, contentErr, files.Close()); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	}, tarball.WithCompressedCaching)
}

func compile(pkg string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "testfunction")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	path := filepath.Join(dir, "function")
	build := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", path, pkg)
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return os.ReadFile(path)
}
