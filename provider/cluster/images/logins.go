package images

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/distribution/reference"
	"github.com/google/go-containerregistry/pkg/authn"

	"github.com/faas-caravan/faas-caravan/orchestrators"
)

// clockGrain is how long a file may go on changing without its time changing.
const clockGrain = 2 * time.Second

// Login returns what the nodes need to pull an image, or nil if there is none to
// send. A Swarm node then pulls without a login; a Nomad client may have its own.
// A file that cannot be read is an error, never "no login".
func (r *Registry) Login(image string) (*orchestrators.RegistryLogin, error) {
	if !r.sendCredentials {
		return nil, nil
	}
	logins, err := r.logins.read()
	if err != nil || len(logins.byHost) == 0 {
		return nil, err
	}
	named, err := parseImage(image)
	if err != nil {
		return nil, err
	}
	server := canonicalHost(reference.Domain(named))
	login, ok := logins.byHost[server]
	if !ok {
		return nil, nil
	}
	if server == dockerHub {
		server = authn.DefaultAuthKey
	}
	return &orchestrators.RegistryLogin{Server: server, Username: login.Username, Password: login.Password, IdentityToken: login.IdentityToken}, nil
}

// logins is the content of a config.json. It never changes once it is read.
type logins struct {
	byHost map[string]authn.AuthConfig
	// leftToHelpers lists the registries whose login is not in the file.
	leftToHelpers []string
}

// loginFile reads config.json again whenever it has changed.
type loginFile struct {
	path string

	mu sync.Mutex
	// settled describes the file that logins came from, unless that was too new to tell a later write apart.
	settled fs.FileInfo
	logins  logins
}

func (f *loginFile) read() (logins, error) {
	info, err := os.Stat(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		return logins{}, nil
	}
	if err != nil {
		return logins{}, f.unreadable(err)
	}

	f.mu.Lock()
	defer f.mu.Unlock()
	if old := f.settled; old != nil && os.SameFile(old, info) && old.ModTime().Equal(info.ModTime()) && old.Size() == info.Size() {
		return f.logins, nil
	}
	f.settled = nil
	settled := time.Since(info.ModTime()).Abs() > clockGrain
	data, err := os.ReadFile(f.path)
	if err == nil {
		f.logins, err = parseLogins(data)
	}
	if err != nil {
		return logins{}, f.unreadable(err)
	}
	if settled {
		f.settled = info
	}
	return f.logins, nil
}

func (f *loginFile) unreadable(cause error) error {
	return orchestrators.Errorf(orchestrators.ErrUnavailable, "cannot read the registry logins in %s: %w", f.path, cause)
}

func parseLogins(data []byte) (logins, error) {
	var file struct {
		Auths       map[string]authn.AuthConfig `json:"auths"`
		CredHelpers map[string]string           `json:"credHelpers"`
	}
	if json.Unmarshal(data, &file) != nil {
		// The decoder's own error may quote a part of a password.
		return logins{}, errors.New("it is incomplete, or not as `docker login` writes it")
	}
	parsed := logins{byHost: map[string]authn.AuthConfig{}}
	var mentioned []string
	for _, key := range slices.Sorted(maps.Keys(file.Auths)) {
		host, login := canonicalHost(key), file.Auths[key]
		mentioned = append(mentioned, host)
		// As in Docker, the bare host wins over other spellings of it.
		if _, taken := parsed.byHost[host]; (login.Password != "" || login.IdentityToken != "") && (!taken || key == host) {
			parsed.byHost[host] = login
		}
	}
	for key := range file.CredHelpers {
		mentioned = append(mentioned, canonicalHost(key))
	}
	slices.Sort(mentioned)
	parsed.leftToHelpers = slices.DeleteFunc(slices.Compact(mentioned), func(host string) bool {
		_, ok := parsed.byHost[host]
		return ok
	})
	return parsed, nil
}
