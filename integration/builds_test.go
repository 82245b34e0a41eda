//go:build integration

package integration

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/docker/docker/api/types/filters"
	"github.com/docker/docker/api/types/image"

	"github.com/faas-caravan/faas-caravan/integration/harness"
	"github.com/faas-caravan/faas-caravan/integration/testimage"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestShippedBuilderRollsOutOnlyWhatHasChanged(t *testing.T) {
	t.Parallel()
	builder := cluster.InstallBuilder(t)
	source := harness.NewSource(t, `COPY version /version`, `RUN ["/step", "stamp", "/compiled"]`, `CMD ["/step", "serve", "/version"]`)
	source.Write(t, "version", "1")
	builder.Build(t, source).WantSuccess(t)
	fn := cluster.StartProvider(t, cluster.NewInstallation(t)).DeployReady(t, harness.Image(source.Image), harness.Abrupt)
	fn.WantVersion(t, "1")
	load := fn.StartLoad(t, harness.LoadOptions{Callers: 2})

	// The edit keeps the file's size and time.
	path := filepath.Join(source.Dir, "version")
	saved := must.Value(os.Stat(path)).ModTime()
	source.Write(t, "version", "2")
	must.OK(t, os.Chtimes(path, saved, saved))
	builder.Build(t, source).WantSuccess(t)
	fn.Update(t)
	revision := fn.WaitReplaced(t).Revision
	fn.WantVersion(t, "2")
	digest, containers := source.Pushed(t).Digest, fn.ContainerIDs(t)

	dockerfile := string(must.Value(os.ReadFile(filepath.Join(source.Dir, "Dockerfile"))))
	source.Write(t, "Dockerfile", dockerfile+`RUN ["/step", "cat", "/nothing"]`)
	builder.Build(t, source).WantFailure(t, "exit code: 1", "open /nothing: no such file")
	if got := source.Pushed(t).Digest; got != digest {
		t.Errorf("a broken build moved the tag from %s to %s", digest, got)
	}

	// A fresh checkout, sent to a builder that has none of the first one's cache.
	source.Write(t, "Dockerfile", dockerfile)
	must.OK(t, os.Chtimes(path, saved.Add(time.Hour), saved.Add(time.Hour)))
	cluster.StartBuilder(t, cluster.Main).Build(t, source).WantSuccess(t, "built already", digest.String())
	fn.Update(t)
	if got := fn.WaitSettled(t).Revision; got != revision {
		t.Errorf("the same source gave revision %d after %d", got, revision)
	}
	fn.WantContainers(t, containers)
	load.Stop().WantNoFailure(t)

	// The shipped files hand it a login.
	source.Image = strings.Replace(source.Image, testimage.Open().Address, testimage.Private().Address, 1)
	builder.Build(t, source).WantSuccess(t, "CACHED", source.Image+" is sha256:")
}

func TestBuildOptions(t *testing.T) {
	t.Parallel()
	builder := cluster.StartBuilder(t, cluster.Second)

	t.Run("arguments and skipPush", func(t *testing.T) {
		source := harness.NewSource(t, `ARG WORD`, `RUN ["/step", "say", "the word is $WORD"]`)
		source.BuildArgs, source.SkipPush = map[string]string{"WORD": "a b=c", "ADDITIONAL_PACKAGE": ""}, true
		builder.Build(t, source).WantSuccess(t, "the word is a b=c")
		if source.Pushed(t) != nil {
			t.Error("it was pushed")
		}
	})

	t.Run("a changed base image, and no cache", func(t *testing.T) {
		source, tag := harness.NewSource(t), harness.UniqueName(t)+":base"
		for _, word := range []string{"first", "second"} {
			base := must.Value(testimage.Open().Push(t.Context(), tag, testimage.Variant{Step: true, Env: []string{"WORD=" + word}}))
			source.BuildArgs = map[string]string{"BASE": base.Tag}
			source.Write(t, "Dockerfile", "ARG BASE\nFROM $BASE\nUSER 0:0\n"+`RUN ["/step", "say", "on the $WORD base", "stamp", "/compiled"]`)
			builder.Build(t, source).WantSuccess(t, "[context "+base.Tag+"]", "on the "+word+" base")
		}
		cached := source.Pushed(t).Digest
		t.Logf("unchanged: %+v", builder.Build(t, source).WantSuccess(t, "built already"))

		source.BuildArgs["FAAS_NO_CACHE"] = "true"
		builder.Build(t, source).WantSuccess(t)
		fresh := source.Pushed(t).Digest
		if fresh == cached {
			t.Error("the step did not run again")
		}
		delete(source.BuildArgs, "FAAS_NO_CACHE")
		builder.Build(t, source).WantSuccess(t, "built already", fresh.String())
	})

	t.Run("platforms", func(t *testing.T) {
		source := harness.NewSource(t)
		source.Write(t, "Dockerfile", "FROM scratch\nARG TARGETARCH\nCOPY $TARGETARCH /program\n")
		source.Write(t, "amd64", "for amd64")
		source.Write(t, "arm64", "for arm64")
		source.Platforms = []string{"linux/arm64", "Linux/x86_64"}
		builder.Build(t, source).WantSuccess(t)
		index := must.Value(source.Pushed(t).ImageIndex())
		var got []string
		for _, part := range must.Value(index.IndexManifest()).Manifests {
			built := must.Value(index.Image(part.Digest))
			files := tar.NewReader(must.Value(must.Value(built.Layers())[0].Uncompressed()))
			must.Value(files.Next())
			got = append(got, fmt.Sprintf("%s, %s, %s", part.Platform, must.Value(built.ConfigFile()).Architecture, must.Value(io.ReadAll(files))))
		}
		if want := []string{"linux/amd64, amd64, for amd64", "linux/arm64, arm64, for arm64"}; !slices.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
	})

	t.Run("secrets", func(t *testing.T) {
		const secret = "correct-horse-battery"
		source := harness.NewSource(t, `COPY source .`, `RUN --mount=type=secret,id=token ["/step", "cat", "/run/secrets/token", "cat", "source/file"]`)
		source.Secrets = map[string]string{"token": secret + "\n"}
		source.Write(t, "source/other", "")
		failure := builder.Build(t, source).WantFailure(t, "***", "source/file")

		source.Write(t, "Dockerfile", strings.Replace(string(must.Value(os.ReadFile(source.Dir+"/Dockerfile"))), "source/file", "other", 1))
		success := builder.Build(t, source).WantSuccess(t, "***")
		built := must.Value(source.Pushed(t).Image())
		seen := bytes.NewBufferString(fmt.Sprint(failure, success, builder.Logs(), string(must.Value(built.RawConfigFile()))))
		for _, layer := range must.Value(built.Layers()) {
			must.Value(seen.ReadFrom(must.Value(layer.Uncompressed())))
		}
		if bytes.Contains(seen.Bytes(), []byte(secret)) {
			t.Error("the secret is in a log, an error or the image")
		}

		// Another value changes no key: not that of the source, and not that of the step.
		source.Secrets["token"] = "another-value"
		builder.Build(t, source).WantSuccess(t, "built already")
		source.Write(t, "unused", "")
		builder.Build(t, source).WantSuccess(t, "pushing", must.Value(built.Digest()).String())
	})

	t.Run("logins", func(t *testing.T) {
		source, private := harness.NewSource(t), testimage.Private()
		source.Image = strings.Replace(source.Image, testimage.Open().Address, private.Address, 1)
		builder.Build(t, source).WantFailure(t, "DOCKER_CONFIG has no login")

		builder.WriteFile(t, "/login/config.json", fmt.Sprintf(`{"auths":{"http://%s/":{"username":%q,"password":%q}}}`, private.Address, private.User, private.Password))
		base := must.Value(private.Push(t.Context(), harness.UniqueName(t)+":base", testimage.Variant{Step: true}))
		source.Write(t, "Dockerfile", "FROM "+base.Tag+"\n"+`RUN ["/step", "absent", "/login", "absent", "/var/run/docker.sock", "absent", "/run/docker.sock"]`)
		builder.Build(t, source).WantSuccess(t)

		name, _, _ := strings.Cut(source.Image, ":latest")
		if left := must.Value(cluster.Second.Engine.ImageList(t.Context(), image.ListOptions{Filters: filters.NewArgs(filters.Arg("reference", name))})); len(left) > 0 {
			t.Errorf("the engine still has %v", left[0].RepoTags)
		}
	})

	t.Run("no host network", func(t *testing.T) {
		builder.Build(t, harness.NewSource(t, `RUN --network=host ["/step", "say", "ran"]`)).WantFailure(t, "network.host is not allowed")
	})
}

func TestBuildEndsWithItsCallerOrItsBuilder(t *testing.T) {
	t.Parallel()
	builder := cluster.StartBuilder(t, cluster.Second)
	// Each line comes while its step sleeps, so the log streams.
	interrupt := func(nap string, by func(stream io.Closer)) harness.BuildResult {
		stream, err := builder.StartBuild(t, harness.NewSource(t, `RUN ["/step", "say", "asleep", "sleep", "`+nap+`"]`))
		must.OK(t, err)
		running := func() bool { return strings.Contains(cluster.Second.Exec(t, "ps", "-eo", "args"), "sleep "+nap) }
		var ran bool
		result := harness.FinishBuild(stream, func(line string) {
			if strings.HasSuffix(line, " asleep") {
				ran = running()
				by(stream)
			}
		})
		if !ran {
			t.Fatalf("the step was not seen to run: %+v", result)
		}
		harness.Eventually(t, harness.Patience, "the step to be killed", func() error {
			if running() {
				return errors.New("it runs")
			}
			return nil
		})
		return result
	}

	interrupt("181s", func(stream io.Closer) { must.OK(t, stream.Close()) })
	interrupt("182s", func(io.Closer) { builder.Stop(t) }).WantFailure(t, "the builder is stopping")
	builder.Start(t)
	interrupt("183s", func(io.Closer) { builder.Kill(t) }).WantFailure(t, "unexpected end of JSON")
}
