// Package storeimage pushes the images that the tests of profiles need: a real Redis, and a function that uses it.
package storeimage

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
)

const redisVersion = "7.2"

// library matches one in ldd's output. The loader is named by its path.
var library = regexp.MustCompile(`(?m)^\s*(\S+)(?: => (/\S+))? \(0x`)

// PushRedis stores conda-forge's Redis with its libraries, and returns the image's name. root is the checkout.
func PushRedis(ctx context.Context, root string) (string, error) {
	server, err := output(exec.CommandContext(ctx, "bash", "-c", `. "$0" && conda_tool redis-server "$1"`, filepath.Join(root, "scripts", "lib.sh"), redisVersion))
	if err != nil {
		return "", err
	}
	libraries, err := output(exec.CommandContext(ctx, "ldd", server))
	if err != nil {
		return "", err
	}
	files := map[string]string{"/redis-server": server}
	for _, match := range library.FindAllStringSubmatch(libraries, -1) {
		if needed, found := match[1], match[2]; filepath.IsAbs(needed) {
			files[needed] = needed
		} else if found != "" {
			files["/libraries/"+needed] = found
		}
	}
	return push(ctx, "redis", files, v1.Config{Cmd: []string{"/redis-server", "--protected-mode", "no", "--save", ""}, Env: []string{"LD_LIBRARY_PATH=/libraries"}})
}

// PushFunction stores integration/storefunction, and returns the image's name.
func PushFunction(ctx context.Context, root string) (string, error) {
	binary := filepath.Join(root, "bin", "storefunction")
	build := exec.CommandContext(ctx, "go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", binary, "./integration/storefunction")
	build.Dir, build.Env = root, append(os.Environ(), "CGO_ENABLED=0")
	if _, err := output(build); err != nil {
		return "", err
	}
	return push(ctx, "storefunction", map[string]string{"/function": binary}, v1.Config{Cmd: []string{"/function"}})
}

func output(command *exec.Cmd) (string, error) {
	var complaints bytes.Buffer
	command.Stderr = &complaints
	printed, err := command.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", command, err, &complaints)
	}
	return strings.TrimSpace(string(printed)), nil
}

// push makes an image of this machine's files, by their paths in it. It runs as user 1000, who owns /data.
func push(ctx context.Context, repository string, files map[string]string, config v1.Config) (string, error) {
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	failures := writer.WriteHeader(&tar.Header{Name: "data/", Typeflag: tar.TypeDir, Mode: 0o755, Uid: 1000, Gid: 1000})
	for _, path := range slices.Sorted(maps.Keys(files)) {
		content, readErr := os.ReadFile(files[path])
		headerErr := writer.WriteHeader(&tar.Header{Name: path[1:], Mode: 0o755, Size: int64(len(content))})
		_, writeErr := writer.Write(content)
		failures = errors.Join(failures, readErr, headerErr, writeErr)
	}
	if err := errors.Join(failures, writer.Close()); err != nil {
		return "", err
	}
	layer, layerErr := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(archive.Bytes())), nil
	}, tarball.WithCompressedCaching)
	config.User = "1000:1000"
	base, configErr := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: config})
	tag, tagErr := name.NewTag(testimage.Open().Address+"/"+repository+":test", name.Insecure)
	if err := errors.Join(layerErr, configErr, tagErr); err != nil {
		return "", err
	}
	image, err := mutate.AppendLayers(base, layer)
	if err != nil {
		return "", err
	}
	return tag.Name(), remote.Write(tag, image, remote.WithContext(ctx))
}
