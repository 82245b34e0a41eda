package builder

import (
	"context"
	"maps"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	sdk "github.com/openfaas/go-sdk/builder"
	"github.com/openfaas/go-sdk/seal"

	"github.com/faas-caravan/faas-caravan/builder/buildkit"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

// recorder is a builder that tells what BuildKit was asked.
type recorder struct {
	*rig
	last atomic.Pointer[buildkit.Build]
}

func startRecorder(t *testing.T, edits ...func(*Config)) *recorder {
	r := &recorder{}
	r.rig = start(t, func(_ context.Context, b buildkit.Build) error { r.last.Store(&b); return nil }, edits...)
	return r
}

// built returns nil if the request, which must succeed, reused an image.
func (r *recorder) built(result sdk.BuildResult) *buildkit.Build {
	if r.Helper(); result.Status != statusSuccess {
		r.Fatalf("got %+v", result)
	}
	return r.last.Swap(nil)
}

func TestChangedBaseImageIsBuiltAgainAndPinned(t *testing.T) {
	r := startRecorder(t)
	base, tool := r.registry+"/base", r.registry+"/tool:1"
	push := func(image string) string {
		content, tag := must.Value(random.Image(8, 1)), must.Value(name.NewTag(image))
		must.OK(t, remote.Write(tag, content))
		return tag.Name() + "@" + must.Value(content.Digest()).String()
	}
	build := func() *buildkit.Build {
		return r.built(r.build("ARG BASE\nFROM $BASE\nCOPY --from="+tool+" . .", sdk.BuildConfig{BuildArgs: map[string]string{"BASE": base + ":latest"}}))
	}
	want := map[string]string{}
	for _, image := range []string{base, tool, base, tool} {
		want[image] = push(image)
		if got := build(); got == nil || !maps.Equal(got.Pins, want) {
			t.Fatalf("after a new %s: got %+v, want %v", image, got, want)
		}
		if build() != nil {
			t.Fatal("an unchanged source was built")
		}
	}
}

func TestPinReplacesNoStage(t *testing.T) {
	build := buildkit.Build{Pins: map[string]string{"node": "a", "golang:1": "b"}}
	if unpinStages(&build, []string{"golang", "node"}); !build.Pull || !maps.Equal(build.Pins, map[string]string{"golang:1": "b"}) {
		t.Errorf("got %+v", build)
	}
}

func TestImageThatNoRegistryAnswersForCountsByName(t *testing.T) {
	gone := httptest.NewServer(nil)
	r := startRecorder(t)
	gone.Close()
	for _, host := range []string{r.registry, gone.Listener.Addr().String()} {
		for _, first := range []bool{true, false} {
			result := r.build("FROM "+host+"/local", sdk.BuildConfig{})
			if (r.built(result) != nil) != first || !strings.Contains(result.Log[0], "/local counts by its name alone") {
				t.Errorf("got %+v", result)
			}
		}
	}
}

func TestWhatStartsABuild(t *testing.T) {
	r := startRecorder(t)
	args := func(name, value string) sdk.BuildConfig {
		return sdk.BuildConfig{BuildArgs: map[string]string{name: value}}
	}
	const plain, adding = "FROM scratch", "FROM scratch\nADD https://r.example/a /"
	for i, c := range []struct {
		dockerfile      string
		config          sdk.BuildConfig
		builds, noCache bool
	}{
		{plain, args(noCacheArg, " True"), true, true},
		{plain, sdk.BuildConfig{}, false, false},
		{plain, args(noCacheArg, "1"), true, true},
		{plain, args(noCacheArg, "false"), false, false},
		{plain, args("A", ""), true, false},
		{plain, sdk.BuildConfig{Platforms: []string{"linux/s390x"}}, true, false},
		{adding, sdk.BuildConfig{}, true, false},
		{adding, sdk.BuildConfig{}, true, false},
	} {
		if got := r.built(r.build(c.dockerfile, c.config)); (got != nil) != c.builds || got != nil && got.NoCache != c.noCache {
			t.Errorf("request %d: got %+v", i, got)
		}
	}
	wantFailure(t, r.build(plain, args(noCacheArg, "perhaps")), "write true or false")
}

func TestSecretsCountByTheirIDsAlone(t *testing.T) {
	public, private, err := seal.GenerateKeyPair()
	must.OK(t, err)
	r := startRecorder(t, func(c *Config) {
		c.SecretDir = secretDir(t, map[string]string{"payload-secret": payloadSecret, "build-secrets-key": string(private)})
	})
	builds := func(id, value string) bool {
		client, archive := r.client(sdk.WithBuildSecretsKey(public)), r.archive("FROM scratch", sdk.BuildConfig{})
		return r.built(must.Value(client.BuildWithSecrets(archive, map[string]string{id: value}))) != nil
	}
	r.built(r.build("FROM scratch", sdk.BuildConfig{}))
	if added, changed, renamed := builds("a", "1"), builds("a", "2"), builds("b", "2"); !added || changed || !renamed {
		t.Errorf("built for a new secret: %v, a new value: %v, a new ID: %v", added, changed, renamed)
	}
}
