package images

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/orchestrators"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

var httpMode = map[string]string{"mode": "http"}

func isBlob(request *http.Request) bool { return strings.Contains(request.URL.Path, "/blobs/") }

func TestAHeadThatGivesNoDigestFallsBackToGet(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusMethodNotAllowed, http.StatusNotImplemented} {
		server := startPlain(t)
		pinned := server.push(t, imageWith("mode=http"))
		server.refuse(status, func(request *http.Request) bool { return request.Method == http.MethodHead })
		wantImage(t, server.client(""), server.host+"/fn", spec.Image{Reference: pinned, Pinned: true, Env: httpMode})
	}
}

func TestABlobIsFetchedFromItsStoreWithoutTheLogin(t *testing.T) {
	for _, c := range []struct {
		name, host string
		start      func(*httptest.Server)
	}{
		{"another address", "localhost", (*httptest.Server).Start},
		{"another port", "127.0.0.1", (*httptest.Server).Start},
		{"plain HTTP behind TLS", "127.0.0.1", (*httptest.Server).StartTLS},
	} {
		t.Run(c.name, func(t *testing.T) {
			image, server, dir := imageWith("mode=http"), startRegistry(t, c.start), t.TempDir()
			server.host = strings.Replace(server.host, "127.0.0.1", c.host, 1)
			pinned := server.push(t, image)
			store := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				if login := request.Header.Get("Authorization"); login != "" {
					t.Errorf("the store was sent %q", login)
				}
				_, _ = w.Write(must.Value(image.RawConfigFile()))
			}))
			defer store.Close()
			server.requirePassword("right")
			requirePassword := *server.intercept.Load()
			server.intercept.Store(new(func(w http.ResponseWriter, request *http.Request) bool {
				if refused := requirePassword(w, request); refused || !isBlob(request) {
					return refused
				}
				http.Redirect(w, request, store.URL+"/bucket?signature=1", http.StatusTemporaryRedirect)
				return true
			}))
			writeConfig(t, dir, auths(server.host, "right"))
			r := server.client(dir)
			r.transport, r.insecure[server.host] = server.Client().Transport, server.TLS == nil
			wantImage(t, r, server.host+"/fn", spec.Image{Reference: pinned, Pinned: true, Env: httpMode})
		})
	}
}

// requireToken puts a token service, on a port of its own, in front of the registry. It returns the count of its requests.
func (r *testRegistry) requireToken(t *testing.T, password string) *atomic.Int32 {
	var requests atomic.Int32
	realm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		requests.Add(1)
		if _, given, _ := request.BasicAuth(); given != password {
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		fmt.Fprintf(w, `{"access_token":"for %s"}`, request.FormValue("scope"))
	}))
	t.Cleanup(realm.Close)
	r.intercept.Store(new(func(w http.ResponseWriter, request *http.Request) bool {
		token := request.Header.Get("Authorization")
		if token == "Bearer for repository:fn:pull" || (request.URL.Path == "/v2/" && token == "Bearer for") {
			return false
		}
		w.Header().Set("WWW-Authenticate", fmt.Sprintf(`Bearer realm="%s/jwt/auth",service="test"`, realm.URL))
		w.WriteHeader(http.StatusUnauthorized)
		return true
	}))
	return &requests
}

func TestATokenServiceMayHaveAPortOfItsOwn(t *testing.T) {
	server, dir := startPlain(t), t.TempDir()
	pinned := server.push(t, imageWith("mode=http"))
	server.requireToken(t, "right")
	r := server.client(dir)

	writeConfig(t, dir, auths(server.host, "right"))
	wantImage(t, r, server.host+"/fn", spec.Image{Reference: pinned, Pinned: true, Env: httpMode})
	if got := r.Examine(t.Context()); got[0].Severity != orchestrators.SeverityOK {
		t.Errorf("with the right login: %+v", got)
	}

	writeConfig(t, dir, auths(server.host, "wrong"))
	wantImage(t, r, server.host+"/fn", spec.Image{Reference: server.host + "/fn", Note: `"denied"`})
	if got := r.Examine(t.Context()); got[0].Severity != orchestrators.SeverityError {
		t.Errorf("with the wrong login: %+v", got)
	}
}

func TestALoginGoesInPlainHTTPOnlyForAListedRegistry(t *testing.T) {
	server, dir := startRegistry(t, (*httptest.Server).StartTLS), t.TempDir()
	pinned := server.push(t, imageWith())
	requests := server.requireToken(t, "right")
	writeConfig(t, dir, auths(server.host, "right"))
	r := New(Config{Pin: true, DockerConfigDir: dir})
	r.transport = server.Client().Transport
	_, err := r.Resolve(t.Context(), server.host+"/fn")
	wantUnavailable(t, err, "insecure_registries")
	if n := requests.Load(); n != 0 {
		t.Errorf("%d requests went in plain HTTP", n)
	}
	r.insecure[server.host] = true
	wantImage(t, r, server.host+"/fn", spec.Image{Reference: pinned, Pinned: true})
}

func TestAnImageIsPinnedThoughItsConfigurationCannotBeRead(t *testing.T) {
	server := startPlain(t)
	pinned, r := server.push(t, imageWith("mode=http")), server.client("")
	unread := spec.Image{Reference: pinned, Pinned: true, Note: "configuration could not be read"}
	for _, status := range []int{http.StatusTooManyRequests, http.StatusNotFound} {
		server.refuse(status, isBlob)
		wantImage(t, r, server.host+"/fn", unread)
	}
	server.refuse(http.StatusTooManyRequests, func(request *http.Request) bool {
		return request.Method == http.MethodGet && request.URL.Path != "/v2/"
	})
	wantImage(t, r, server.host+"/fn", unread)
	server.intercept.Store(new(func(w http.ResponseWriter, request *http.Request) bool {
		if isBlob(request) {
			_, _ = io.WriteString(w, `{"config":{"Env":["port=1"]}}`)
		}
		return isBlob(request)
	}))
	wantImage(t, r, server.host+"/fn", unread)

	server.intercept.Store(nil)
	wantImage(t, r, server.host+"/fn", spec.Image{Reference: pinned, Pinned: true, Env: httpMode})
}

func TestPlatforms(t *testing.T) {
	index := func(platforms ...string) artifact {
		var entries []mutate.IndexAddendum
		for _, text := range platforms {
			entry := mutate.IndexAddendum{Add: imageWith()}
			if text != "" {
				entry.Platform = must.Value(v1.ParsePlatform(text))
			}
			entries = append(entries, entry)
		}
		return mutate.AppendManifests(empty.Index, entries...)
	}
	single := func(os, arch string) artifact {
		return must.Value(mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: os, Architecture: arch}))
	}
	var many []string
	for i := range 100 {
		many = append(many, fmt.Sprint("linux/arch", i))
	}
	for name, c := range map[string]struct {
		content artifact
		want    string
	}{
		"one image":                  {single("linux", "arm64"), "[{linux arm64}]"},
		"the kernel's name":          {single("Linux", "x86_64"), "[{linux amd64}]"},
		"an image that does not say": {single("", ""), "[]"},
		"not a name":                 {single("linux", "${node.class}"), "[]"},
		"attestations and variants":  {index("linux/arm/v7", "unknown/unknown", "linux/amd64", "linux/arm/v6"), "[{linux amd64} {linux arm}]"},
		"an entry for any platform":  {index("linux/arm64", ""), "[]"},
		"too many to keep":           {index(many...), "[]"},
	} {
		server := startPlain(t)
		server.push(t, c.content)
		image, err := server.client("").Resolve(t.Context(), server.host+"/fn")
		if got := fmt.Sprint(image.Platforms); err != nil || got != c.want {
			t.Errorf("%s: got %s (error: %v), want %s", name, got, err, c.want)
		}
	}
}

func TestAPageThatIsNoManifestPinsNothing(t *testing.T) {
	server := startPlain(t)
	server.refuse(http.StatusOK, func(*http.Request) bool { return true })
	_, err := server.client("").Resolve(t.Context(), server.host+"/fn")
	wantUnavailable(t, err, "did not answer with a manifest")
}

func TestLinkLocalAddressesAreToldFromPrivateOnes(t *testing.T) {
	for host, want := range map[string]bool{
		"169.254.1.1": true, "::ffff:169.254.1.1": true, "fe80::1%eth0": true,
		"10.0.0.1": false, "127.0.0.1": false, "fd00::1": false, "registry.test": false,
	} {
		if got := isLinkLocal(host); got != want {
			t.Errorf("%s: got %t", host, got)
		}
	}
}
