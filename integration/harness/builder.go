package harness

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	sdk "github.com/openfaas/go-sdk/builder"

	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// Builder is a running builder. Process and MetricsURL are only for one that StartBuilder made.
type Builder struct {
	*Client
	*Process
	PayloadSecret string
}

// InstallBuilder installs the shipped builder on Second, until the test ends. Only one test may have it.
func (c *Cluster) InstallBuilder(t T) *Builder {
	t.Helper()
	script := filepath.Join(c.Root, "scripts", "builder")
	t.Cleanup(func() {
		ctx, cancel := cleanupContext()
		defer cancel()
		_, err := run(ctx, script, "remove", c.Orchestrator)
		must.OK(t, err)
	})
	output, err := run(t.Context(), "env", "PROVIDER_IMAGE="+c.providerImage, script, "install", c.Orchestrator)
	must.OK(t, err)
	address, secret, _ := strings.Cut(output, " ")
	return &Builder{Client: c.newClient(address, ""), PayloadSecret: secret}
}

// StartBuilder starts one more builder on a node's engine, with settings written "name=value". It has no registry login.
func (c *Cluster) StartBuilder(t T, node *Node, settings ...string) *Builder {
	t.Helper()
	port, metrics := c.FreePort(), c.FreePort()
	config := &container.Config{Image: c.providerImage, Cmd: []string{"builder"}, User: "0", Env: append([]string{
		"port=" + port, "metrics_port=" + metrics, "secret_mount_path=/login", "DOCKER_CONFIG=/login", "min_free_disk=100Mi",
		"allowed_images=" + testimage.Open().Address + "/built/*," + testimage.Private().Address + "/built/*",
		"insecure_registries=" + testimage.Open().Address + "," + testimage.Private().Address,
	}, settings...)}
	host := &container.HostConfig{NetworkMode: "host", CapDrop: []string{"ALL"}, Binds: []string{"/var/run/docker.sock:/var/run/docker.sock"}}
	b := &Builder{Client: c.newClient("http://"+node.Address+":"+port, ""), Process: node.newProcess(t, config, host), PayloadSecret: rand.Text()}
	b.MetricsURL = "http://" + node.Address + ":" + metrics
	b.WriteFile(t, "/login/payload-secret", b.PayloadSecret+"\n")
	b.Start(t)
	return b
}

// Start starts the builder, or starts it again, and waits until it serves.
func (b *Builder) Start(t T) {
	t.Helper()
	b.Launch(t)
	b.waitUntilOK(t, b.Client, b.URL+"/healthz")
}

// BuildBase is the test function's image with /step, whose commands testimage/step lists.
var BuildBase = sync.OnceValue(func() string {
	return must.Value(testimage.Open().Push(context.Background(), "build-base"+os.Getenv("GUEST")+":latest", testimage.Variant{Step: true})).Tag
})

// Source is a function's folder, and what is sent with it.
type Source struct {
	sdk.BuildConfig
	Dir     string
	Secrets map[string]string
}

// NewSource has a Dockerfile of these lines after FROM BuildBase, and a repository of its own in the open registry.
func NewSource(t T, lines ...string) *Source {
	t.Helper()
	dir, err := os.MkdirTemp("", "source")
	must.OK(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	name := UniqueName(t)
	s := &Source{Dir: filepath.Join(dir, "context"), BuildConfig: sdk.BuildConfig{Image: testimage.Open().Address + "/built/" + name + ":latest"}}
	// The name keeps it from the cache of every other source.
	s.Write(t, "Dockerfile", fmt.Sprintf("FROM %s\nUSER 0:0\nWORKDIR /%s\n%s\n", BuildBase(), name, strings.Join(lines, "\n")))
	return s
}

// Write saves a file.
func (s *Source) Write(t T, name, content string) {
	t.Helper()
	path := filepath.Join(s.Dir, name)
	must.OK(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644)))
}

// Pushed returns what the source's tag holds in its registry, or nil.
func (s *Source) Pushed(t T) *remote.Descriptor {
	t.Helper()
	login := &authn.Basic{Username: testimage.Private().User, Password: testimage.Private().Password}
	manifest, err := remote.Get(must.Value(name.NewTag(s.Image, name.Insecure)), remote.WithContext(t.Context()), remote.WithAuth(login))
	if err != nil && !strings.Contains(err.Error(), "_UNKNOWN") {
		t.Fatalf("%v", err)
	}
	return manifest
}

// StartBuild sends the source through go-sdk, as faas-cli does.
func (b *Builder) StartBuild(t T, s *Source) (*sdk.BuildResultStream, error) {
	t.Helper()
	archive := s.Dir + ".tar"
	must.OK(t, sdk.MakeTar(archive, s.Dir, &s.BuildConfig))
	options := []sdk.BuilderOption{sdk.WithHmacAuth(b.PayloadSecret)}
	if len(s.Secrets) > 0 {
		key := Decode[struct {
			PublicKey string `json:"public_key"`
		}](t, b.Get(t, "/publickey"))
		options = append(options, sdk.WithBuildSecretsKey([]byte(key.PublicKey)))
	}
	client := &http.Client{Timeout: longestCall}
	return sdk.NewFunctionBuilder(must.Value(url.Parse(b.URL)), client, options...).BuildWithSecretsStream(archive, s.Secrets)
}

// BuildResult is a build's last line, with its whole log.
type BuildResult struct{ Status, Error, Log string }

// Build is StartBuild and FinishBuild.
func (b *Builder) Build(t T, s *Source) BuildResult {
	t.Helper()
	stream, err := b.StartBuild(t, s)
	must.OK(t, err)
	return FinishBuild(stream, nil)
}

// FinishBuild reads a stream to its end, and gives each line of the log to seen, if there is one.
// As in faas-cli, a line that cannot be parsed is a failure.
func FinishBuild(stream *sdk.BuildResultStream, seen func(line string)) (result BuildResult) {
	var log strings.Builder
	for message, err := range stream.Results() {
		if err != nil {
			return BuildResult{Status: sdk.BuildFailed, Error: err.Error(), Log: log.String()}
		}
		for _, line := range message.Log {
			log.WriteString(line + "\n")
			if seen != nil {
				seen(line)
			}
		}
		result = BuildResult{Status: message.Status, Error: message.Error, Log: log.String()}
	}
	return result
}

// WantSuccess ends the test unless the build succeeded with each of the texts in its log.
func (r BuildResult) WantSuccess(t T, texts ...string) BuildResult {
	t.Helper()
	return r.want(t, sdk.BuildSuccess, r.Log, texts)
}

// WantFailure ends the test unless the build failed with each of the texts in its error.
func (r BuildResult) WantFailure(t T, texts ...string) BuildResult {
	t.Helper()
	return r.want(t, sdk.BuildFailed, r.Error, texts)
}

func (r BuildResult) want(t T, status, where string, texts []string) BuildResult {
	t.Helper()
	matches := r.Status == status
	for _, text := range texts {
		matches = matches && strings.Contains(where, text)
	}
	if !matches {
		t.Fatalf("the build ended with %s (%s), want %s with %q. Its log:\n%s", cmp.Or(r.Status, "no status"), r.Error, status, texts, r.Log)
	}
	return r
}
