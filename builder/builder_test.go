package builder

import (
	"bytes"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	fakeregistry "github.com/google/go-containerregistry/pkg/registry"
	"github.com/google/go-containerregistry/pkg/v1/random"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/hashicorp/go-hclog"
	sdk "github.com/openfaas/go-sdk/builder"
	"github.com/openfaas/go-sdk/seal"

	"github.com/faas-caravan/faas-caravan/builder/buildkit"
	"github.com/faas-caravan/faas-caravan/builder/registry"
	"github.com/faas-caravan/faas-caravan/internal/must"
)

const payloadSecret = "shared"

// fakeKit pushes another image at every build. integration/ has the real one.
type fakeKit struct {
	during func(context.Context, buildkit.Build) error
	builds atomic.Int32
	pruned chan int64
}

func (*fakeKit) Check(context.Context) error { return errors.New("no engine") }

func (k *fakeKit) Prune(_ context.Context, keep int64) error { k.pruned <- keep; return nil }

func (k *fakeKit) Build(ctx context.Context, b buildkit.Build) error {
	if k.builds.Add(1); k.during != nil {
		if err := k.during(ctx, b); err != nil {
			return err
		}
	}
	return remote.Write(must.Value(name.NewTag(b.Image.String())), must.Value(random.Image(8, 1)))
}

func hang(ctx context.Context, b buildkit.Build) error {
	b.Log("hanging")
	<-ctx.Done()
	return ctx.Err()
}

type rig struct {
	*testing.T
	*Builder
	kit                    *fakeKit
	url, metrics, registry string
}

func secretDir(t *testing.T, files map[string]string) string {
	dir := t.TempDir()
	for name, content := range files {
		must.OK(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	return dir
}

func start(t *testing.T, during func(context.Context, buildkit.Build) error, edits ...func(*Config)) *rig {
	images := httptest.NewServer(fakeregistry.New(fakeregistry.Logger(log.New(io.Discard, "", 0))))
	t.Cleanup(images.Close)
	r := &rig{T: t, kit: &fakeKit{during: during, pruned: make(chan int64, 9)}, registry: images.Listener.Addr().String()}
	config := Config{
		SecretDir: secretDir(t, map[string]string{"payload-secret": payloadSecret + "\n"}), Dir: t.TempDir(),
		Allowed: registry.Allowed{r.registry + "/team/*"}, Insecure: []string{"HTTP://" + r.registry},
		MaxContext: 1 << 20, MaxBuilds: 1, Timeout: time.Minute, Wait: time.Minute, Logger: hclog.NewNullLogger(),
	}
	for _, edit := range edits {
		edit(&config)
	}
	r.Builder = must.Value(New(config, r.kit))
	api, side := must.Value(net.Listen("tcp", "127.0.0.1:0")), must.Value(net.Listen("tcp", "127.0.0.1:0"))
	r.url, r.metrics = "http://"+api.Addr().String(), "http://"+side.Addr().String()
	ended := make(chan error)
	go func() { ended <- r.Builder.Run(t.Context(), api, side) }()
	t.Cleanup(func() {
		http.DefaultClient.CloseIdleConnections()
		must.OK(t, <-ended)
		if left := must.Value(os.ReadDir(config.Dir)); len(left) > 0 || r.stored.Load() != 0 || r.files.Load() != 0 {
			t.Errorf("%d files and %d bytes are left", len(left), r.stored.Load())
		}
	})
	return r
}

func (r *rig) archive(dockerfile string, config sdk.BuildConfig) string {
	if config.Image == "" {
		config.Image = r.registry + "/team/hello"
	}
	path := filepath.Join(r.TempDir(), "request.tar")
	must.OK(r, sdk.MakeTar(path, secretDir(r.T, map[string]string{"Dockerfile": dockerfile}), &config))
	return path
}

func (r *rig) client(options ...sdk.BuilderOption) *sdk.FunctionBuilder {
	return sdk.NewFunctionBuilder(must.Value(url.Parse(r.url)), new(http.Client), append(options, sdk.WithHmacAuth(payloadSecret))...)
}

func (r *rig) build(dockerfile string, config sdk.BuildConfig) sdk.BuildResult {
	return must.Value(r.client().Build(r.archive(dockerfile, config)))
}

func (r *rig) send(request *http.Request) (status int, body string) {
	response, err := http.DefaultClient.Do(request)
	must.OK(r, err)
	defer response.Body.Close()
	return response.StatusCode, string(must.Value(io.ReadAll(response.Body)))
}

func (r *rig) get(address string) (int, string) {
	return r.send(must.Value(http.NewRequest(http.MethodGet, address, nil)))
}

func (r *rig) post(body io.Reader, signature string) int {
	request := must.Value(http.NewRequest(http.MethodPost, r.url+"/build", body))
	request.Header.Set("X-Build-Signature", signature)
	status, _ := r.send(request)
	return status
}

func sign(body []byte, secret string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	return fmt.Sprintf("sha256=%x", mac.Sum(nil))
}

func wantFailure(t *testing.T, result sdk.BuildResult, text string) {
	t.Helper()
	if result.Status != "failed" || !strings.Contains(result.Error, text) {
		t.Errorf("got %+v, want a failure with %q", result, text)
	}
}

func TestStartNeedsItsKeys(t *testing.T) {
	for want, files := range map[string]map[string]string{
		"no such file":      nil,
		"the file is empty": {"payload-secret": " \n"},
		"build-secrets-key": {"payload-secret": "a", "build-secrets-key": "c2hvcnQ="},
	} {
		if _, err := New(Config{SecretDir: secretDir(t, files), Dir: t.TempDir()}, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestOnlyASignedRequestOfAllowedSizeIsRead(t *testing.T) {
	r := start(t, nil, func(c *Config) { c.MaxContext = 8 << 10 })
	body, large := must.Value(os.ReadFile(r.archive("", sdk.BuildConfig{}))), make([]byte, 8<<10+1)
	for _, signature := range []string{"", "sha256=", "sha256=zz", sign(body, ""), sign(body, "other"), sign(body[1:], payloadSecret)} {
		if status := r.post(bytes.NewReader(body), signature); status != http.StatusUnauthorized {
			t.Errorf("%q got %d", signature, status)
		}
	}
	for _, reader := range []io.Reader{bytes.NewReader(large), bytes.NewBuffer(large), io.MultiReader(bytes.NewReader(large))} {
		if status := r.post(reader, sign(large, payloadSecret)); status != http.StatusRequestEntityTooLarge {
			t.Errorf("a large %T got %d", reader, status)
		}
	}
	if status := r.post(bytes.NewReader(body), strings.ToUpper(sign(body, payloadSecret))); status != http.StatusOK || r.kit.builds.Load() != 1 {
		t.Errorf("got %d, after %d builds", status, r.kit.builds.Load())
	}
	_, metrics := r.get(r.metrics + "/metrics")
	for _, want := range []string{`"unsigned"} 6`, `"too_large"} 3`, `"built"} 1`, `"failed"} 0`} {
		if !strings.Contains(metrics, "faas_caravan_build_seconds_count{outcome="+want) {
			t.Errorf("the metrics lack %s", want)
		}
	}
	if status, reason := r.get(r.metrics + "/healthz"); status != http.StatusServiceUnavailable || reason != "no engine\n" {
		t.Errorf("/healthz is %d %s", status, reason)
	}
}

func TestWrongRequestFailsWithItsCauseAndBuildsNothing(t *testing.T) {
	r := start(t, nil, func(c *Config) { c.Insecure = nil })
	hello := r.registry + "/team/hello"
	for want, config := range map[string]sdk.BuildConfig{
		"may not push to " + r.registry + "/provider": {Image: r.registry + "/provider"},
		"must be lowercase":                           {Image: r.registry + "/team/Hello"},
		"invalid reference":                           {Image: hello + "," + r.registry + "/provider"},
		"has a digest":                                {Image: hello + "@sha256:" + strings.Repeat("0", 64)},
		"the builder's own":                           {Image: hello + ":source-1"},
		`"arm65" is not known`:                        {Platforms: []string{"arm65"}},
		"add it to the builder's insecure_registries": {},
	} {
		wantFailure(t, r.build("", config), want)
	}
	if r.kit.builds.Load() > 0 {
		t.Error("something was built")
	}
}

func TestOneSourceIsBuiltOnce(t *testing.T) {
	r := start(t, nil, func(c *Config) { c.MaxBuilds = 4 })
	digest := func(dockerfile, tag string, platforms ...string) string {
		image := r.registry + "/team/hello:" + tag
		if result := r.build(dockerfile, sdk.BuildConfig{Image: image, Platforms: platforms}); result.Status != "success" || result.Image != image {
			t.Errorf("got %+v", result)
		}
		return must.Value(remote.Head(must.Value(name.NewTag(image)))).Digest.String()
	}
	var together sync.WaitGroup
	for tag := range 4 {
		together.Go(func() { digest("one", fmt.Sprint(tag)) })
	}
	together.Wait()
	if first := digest("one", "0"); digest("two", "0") == first || digest("one", "0") != first || r.kit.builds.Load() != 2 {
		t.Errorf("the tag does not follow the source, or there were not 2 builds but %d", r.kit.builds.Load())
	}
	if digest("one", "0", "linux/amd64", "linux/arm64") != digest("one", "0", " Linux/aarch64, linux/amd64", "linux/amd64") {
		t.Error("the spelling of the platforms changed the digest")
	}
}

func TestBuildWaitsItsTurnAndThenGets429(t *testing.T) {
	r := start(t, func(ctx context.Context, b buildkit.Build) error {
		if b.Args["hang"] != "" {
			return hang(ctx, b)
		}
		return nil
	}, func(c *Config) { c.Wait = 200 * time.Millisecond })
	r.build("built", sdk.BuildConfig{})
	hanging := sdk.BuildConfig{BuildArgs: map[string]string{"hang": "yes"}}
	stream := must.Value(r.client().BuildWithStream(r.archive("", hanging)))
	for _, config := range []sdk.BuildConfig{{}, {SkipPush: true}, hanging} {
		began := time.Now()
		if _, err := r.client().BuildWithStream(r.archive("", config)); err == nil || !strings.Contains(err.Error(), "429") || time.Since(began) < r.config.Wait {
			t.Errorf("got %v after %s", err, time.Since(began))
		}
	}
	if result := r.build("built", sdk.BuildConfig{}); result.Status != "success" {
		t.Errorf("an unchanged source needs no turn, but got %+v", result)
	}
	must.OK(t, stream.Close())
	must.Value(r.turns.takeSlot(t.Context(), time.Now().Add(time.Minute)))() // the caller's leaving frees it
}

func TestBuildFailsAtItsLimits(t *testing.T) {
	wantFailure(t, start(t, hang, func(c *Config) { c.Timeout = 100 * time.Millisecond }).build("", sdk.BuildConfig{}), "build_timeout (100ms)")
	wantFailure(t, start(t, hang, func(c *Config) { c.MinFreeDisk = math.MaxInt64 }).build("", sdk.BuildConfig{}), "min_free_disk")
}

func TestCacheIsTrimmedAfterBuildsAndEmptiedOnAShortDisk(t *testing.T) {
	for minFree, want := range map[int64]int64{1: 1000, math.MaxInt64: 0} {
		synctest.Test(t, func(t *testing.T) {
			kit := &fakeKit{pruned: make(chan int64, 1)}
			d := newDisk(Config{Dir: t.TempDir(), MaxCache: 1000, MinFreeDisk: minFree}, kit)
			go d.trimCache(t.Context())
			d.cacheGrew()
			if got := <-kit.pruned; got != want {
				t.Errorf("it kept %d, want %d", got, want)
			}
		})
	}
}

func TestWorstLogStillEndsInItsVerdict(t *testing.T) {
	line := strings.Repeat("\x00", buildkit.MaxLine) // six bytes each in JSON
	r := start(t, func(_ context.Context, b buildkit.Build) error {
		for range 2 * maxKept / len(line) {
			b.Log(line)
		}
		b.Log("last")
		return errors.New("broken" + line + line)
	})
	var last sdk.BuildResult
	for result, err := range must.Value(r.client().BuildWithStream(r.archive("", sdk.BuildConfig{}))).Results() {
		must.OK(t, err)
		last = result
	}
	wantFailure(t, last, "broken")
	if kept := r.build("", sdk.BuildConfig{}).Log; len(strings.Join(kept, "")) > maxKept || kept[len(kept)-1] != "last" {
		t.Errorf("a reply that is no stream has %d lines", len(kept))
	}
}

func TestQuietBuildHasAHeartbeat(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		recorder, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/build", nil)
		request.Header.Set("Accept", streamType)
		stop := newReply(recorder, request, nil).keepAlive()
		time.Sleep(2*heartbeat + 1)
		stop()
		if got := recorder.Body.String(); got != strings.Repeat(`{"status":"in_progress"}`+"\n ", 2) {
			t.Errorf("got %q", got)
		}
	})
}

func TestSecretsAreSealedToTheKeyInItsFile(t *testing.T) {
	public, private, err := seal.GenerateKeyPair()
	must.OK(t, err)
	r := start(t, func(_ context.Context, b buildkit.Build) error { return fmt.Errorf("got %s", b.Secrets["token"]) }, func(c *Config) {
		c.SecretDir = secretDir(t, map[string]string{"payload-secret": payloadSecret, "build-secrets-key": string(private) + "\n"})
	})
	if _, got := r.get(r.url + "/publickey"); got != fmt.Sprintf(`{"key_id":%q,"algorithm":"nacl/box","public_key":%q}`+"\n", public[:8], public) {
		t.Errorf("got %s", got)
	}
	other, _, err := seal.GenerateKeyPair()
	must.OK(t, err)
	for want, key := range map[string][]byte{"got value": public, "not sealed to this builder's public key": other} {
		result, err := r.client(sdk.WithBuildSecretsKey(key)).BuildWithSecrets(r.archive("", sdk.BuildConfig{}), map[string]string{"token": "value"})
		must.OK(t, err)
		wantFailure(t, result, want)
	}
}
