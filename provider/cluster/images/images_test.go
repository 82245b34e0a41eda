package images

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

// testRegistry is a real registry whose answers a test can take over.
type testRegistry struct {
	*httptest.Server
	host      string
	requests  atomic.Int64
	intercept atomic.Pointer[func(http.ResponseWriter, *http.Request) bool]
}

func startRegistry(t *testing.T, start func(*httptest.Server)) *testRegistry {
	r, quiet := &testRegistry{}, log.New(io.Discard, "", 0)
	inner := registry.New(registry.Logger(quiet))
	r.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.requests.Add(1)
		if intercept := r.intercept.Load(); intercept == nil || !(*intercept)(w, request) {
			inner.ServeHTTP(w, request)
		}
	}))
	r.Config.ErrorLog = quiet
	start(r.Server)
	t.Cleanup(r.Close)
	r.host = r.Listener.Addr().String()
	return r
}

func startPlain(t *testing.T) *testRegistry { return startRegistry(t, (*httptest.Server).Start) }

func (r *testRegistry) refuse(status int, when func(*http.Request) bool) {
	r.intercept.Store(new(func(w http.ResponseWriter, request *http.Request) bool {
		if !when(request) {
			return false
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
		w.WriteHeader(status)
		return true
	}))
}

func (r *testRegistry) requirePassword(want string) {
	r.refuse(http.StatusUnauthorized, func(request *http.Request) bool {
		_, password, _ := request.BasicAuth()
		return password != want
	})
}

type artifact interface {
	remote.Taggable
	Digest() (v1.Hash, error)
}

// push stores fn:latest and returns its pinned reference.
func (r *testRegistry) push(t *testing.T, content artifact) string {
	t.Helper()
	must.OK(t, remote.Push(must.Value(name.NewTag(r.host+"/fn")), content, remote.WithTransport(r.Client().Transport)))
	return r.host + "/fn@" + must.Value(content.Digest()).String()
}

func (r *testRegistry) client(dir string) *Registry {
	return New(Config{Pin: true, Insecure: []string{" HTTP://" + r.host + "/ "}, DockerConfigDir: dir, SendCredentials: true})
}

func imageWith(env ...string) v1.Image {
	return must.Value(mutate.Config(empty.Image, v1.Config{Env: env}))
}

func wantImage(t *testing.T, r *Registry, image string, want spec.Image) {
	t.Helper()
	got, err := r.Resolve(t.Context(), image)
	must.OK(t, err)
	if want.Note != "" && strings.Contains(got.Note, want.Note) {
		want.Note = got.Note
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s:\n%s", image, diff)
	}
}

func wantUnavailable(t *testing.T, err error, phrase string) {
	t.Helper()
	if !errors.Is(err, orchestrators.ErrUnavailable) || !strings.Contains(err.Error(), phrase) {
		t.Errorf("got %v, want unavailable with %q", err, phrase)
	}
}

func TestATagIsPinnedToWhatItHoldsNow(t *testing.T) {
	server := startPlain(t)
	r := server.client("")
	first := spec.Image{Reference: server.push(t, imageWith("PATH=/bin", "mode=http", "upstream_url=http://127.0.0.1:8082/?a=b")), Pinned: true,
		Env: map[string]string{"mode": "http", "upstream_url": "http://127.0.0.1:8082/?a=b"}}
	wantImage(t, r, server.host+"/fn", first)

	server.refuse(http.StatusTooManyRequests, func(request *http.Request) bool {
		return request.Method == http.MethodGet && request.URL.Path != "/v2/"
	})
	wantImage(t, r, server.host+"/fn:latest", first)

	server.intercept.Store(nil)
	wantImage(t, r, server.host+"/fn", spec.Image{Reference: server.push(t, imageWith()), Pinned: true})
	wantImage(t, r, strings.Replace(first.Reference, "@", ":latest@", 1), first)
}

func TestAnIndexIsPinnedWhole(t *testing.T) {
	entry := func(os, arch, env string) mutate.IndexAddendum {
		return mutate.IndexAddendum{Add: imageWith(env), Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: os, Architecture: arch}}}
	}
	server := startPlain(t)
	foreign := mutate.AppendManifests(empty.Index, entry("unknown", "unknown", "port=1"), entry("linux", "mips", "port=2"))
	for port, index := range map[string]v1.ImageIndex{"2": foreign, "3": mutate.AppendManifests(foreign, entry("linux", runtime.GOARCH, "port=3"))} {
		pinned := server.push(t, index)
		got, err := server.client("").Resolve(t.Context(), server.host+"/fn")
		if err != nil || got.Reference != pinned || got.Env["port"] != port {
			t.Errorf("got %+v (error: %v), want %s with port %s", got, err, pinned, port)
		}
	}
}

func TestAnImageThatIsNotShownRunsByItsTag(t *testing.T) {
	server := startPlain(t)
	image := server.host + "/fn:1"
	wantImage(t, server.client(""), image, spec.Image{Reference: image, Note: `"not found"`})
	server.requirePassword("secret")
	wantImage(t, server.client(""), image, spec.Image{Reference: image, Note: `"denied"`})
}

func TestWithoutTheLookupOnlyADigestIsPinned(t *testing.T) {
	server, r := startPlain(t), New(Config{})
	image, digest := server.host+"/fn", "@sha256:"+strings.Repeat("a", 64)
	wantImage(t, r, image+":1", spec.Image{Reference: image + ":1", Note: "pin_images"})
	wantImage(t, r, image+":1"+digest, spec.Image{Reference: image + digest, Pinned: true})
	if n := server.requests.Load(); n != 0 {
		t.Errorf("%d requests", n)
	}
}

func TestARegistryThatCannotBeAskedIsUnavailable(t *testing.T) {
	server := startPlain(t)
	server.push(t, imageWith())
	resolve := func(ctx context.Context) error {
		_, err := server.client("").Resolve(ctx, server.host+"/fn")
		return err
	}
	for _, status := range []int{http.StatusTooManyRequests, http.StatusBadGateway} {
		server.refuse(status, func(*http.Request) bool { return true })
		wantUnavailable(t, resolve(t.Context()), http.StatusText(status))
	}

	server.refuse(http.StatusOK, func(request *http.Request) bool { <-request.Context().Done(); return true })
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	wantUnavailable(t, resolve(ctx), "did not answer in time")
}

func TestPlainHTTPIsOnlyForListedRegistries(t *testing.T) {
	server := startPlain(t)
	_, err := New(Config{Pin: true}).Resolve(t.Context(), server.host+"/fn")
	wantUnavailable(t, err, "add it to insecure_registries")
	if n := server.requests.Load(); n != 0 {
		t.Errorf("%d requests went in plain HTTP", n)
	}
}

func TestTLS(t *testing.T) {
	server, r := startRegistry(t, (*httptest.Server).StartTLS), New(Config{Pin: true})
	pinned := server.push(t, imageWith())
	_, err := r.Resolve(t.Context(), server.host+"/fn")
	wantUnavailable(t, err, "SSL_CERT_FILE")

	r.transport = server.Client().Transport
	wantImage(t, r, server.host+"/fn", spec.Image{Reference: pinned, Pinned: true})
}

func auths(key, password string) string {
	return fmt.Sprintf(`{"auths":{%q:{"auth":%q}}}`, key, base64.StdEncoding.EncodeToString([]byte("user:"+password)))
}

func writeConfig(t testing.TB, dir, content string) string {
	path := filepath.Join(dir, "config.json")
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestLoginFollowsTheFile(t *testing.T) {
	dir := t.TempDir()
	r := New(Config{DockerConfigDir: dir, SendCredentials: true})
	want := func(image string, want *orchestrators.RegistryLogin) {
		t.Helper()
		got, err := r.Login(image)
		must.OK(t, err)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s:\n%s", image, diff)
		}
	}
	want("registry.test/fn", nil)

	// Writes of one size and one time, as a file system with a coarse clock shows them.
	now := time.Now()
	for _, password := range []string{"a:1", "a:2"} {
		must.OK(t, os.Chtimes(writeConfig(t, dir, auths("https://Registry.test/v2/", password)), now, now))
		want("registry.test/fn", &orchestrators.RegistryLogin{Server: "registry.test", Username: "user", Password: password})
	}
	want("registry.test:5000/fn", nil)
	want("registry.test.example/fn", nil)

	for i, password := range []string{"a:3", "a:4"} {
		old := now.Add(time.Duration(i-5) * time.Hour)
		must.OK(t, os.Chtimes(writeConfig(t, dir, auths("https://index.docker.io/v1/", password)), old, old))
		want("team/fn", &orchestrators.RegistryLogin{Server: "https://index.docker.io/v1/", Username: "user", Password: password})
	}

	for _, broken := range []string{"", `{"auths":{"a":{"password":"hunter2`, `{"auths":{"a":{"auth":"hunter2!"}}}`} {
		writeConfig(t, dir, broken)
		_, err := r.Login("team/fn")
		wantUnavailable(t, err, "config.json: it is incomplete")
	}
	r.sendCredentials = false
	want("team/fn", nil)
}

func TestLookupAndExamineUseTheLogin(t *testing.T) {
	server, dir := startPlain(t), t.TempDir()
	pinned := server.push(t, imageWith())
	server.requirePassword("right")
	r := server.client(dir)
	r.sendCredentials = false

	writeConfig(t, dir, auths(server.host, "right"))
	wantImage(t, r, server.host+"/fn", spec.Image{Reference: pinned, Pinned: true})

	for content, want := range map[string]orchestrators.Severity{
		`{}`:                        orchestrators.SeverityOK,
		auths(server.host, "right"): orchestrators.SeverityOK,
		auths(server.host, "wrong"): orchestrators.SeverityError,
		`{`:                         orchestrators.SeverityError,
		`{"auths":{"` + server.host + `":{}},"credsStore":"desktop"}`: orchestrators.SeverityWarning,
	} {
		writeConfig(t, dir, content)
		if got := r.Examine(t.Context()); len(got) != 1 || got[0].Severity != want || (got[0].Fix == "") != (want == orchestrators.SeverityOK) {
			t.Errorf("%s: got %+v, want one finding of severity %s", content, got, want)
		}
	}
}

func TestRememberedContentsAreBounded(t *testing.T) {
	var e contentsCache
	for i := range 2*maxRemembered + 1 {
		e.remember(v1.Hash{Hex: fmt.Sprint(i)}, contents{})
	}
	if n := len(e.byDigest); n == 0 || n > maxRemembered {
		t.Errorf("%d are remembered", n)
	}
}

func BenchmarkLogin(b *testing.B) {
	dir, old := b.TempDir(), time.Now().Add(-time.Hour)
	if err := os.Chtimes(writeConfig(b, dir, auths("registry.test", "secret")), old, old); err != nil {
		b.Fatal(err)
	}
	r := New(Config{DockerConfigDir: dir, SendCredentials: true})
	for b.Loop() {
		must.Value(r.Login("registry.test/team/fn@sha256:" + strings.Repeat("a", 64)))
	}
}
