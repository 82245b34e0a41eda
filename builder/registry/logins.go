package registry

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/go-containerregistry/pkg/authn"
)

// Logins are those of a Docker config.json, by its keys.
type Logins map[string]authn.AuthConfig

// ReadLogins returns none if there is no directory or no file.
func ReadLogins(dir string) (Logins, error) {
	if dir == "" {
		return nil, nil
	}
	path := filepath.Join(dir, "config.json")
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("cannot read the builder's registry logins: %w", err)
	}
	var config struct{ Auths Logins }
	if json.Unmarshal(content, &config) != nil { // its error could quote a password
		return nil, fmt.Errorf("the builder's %s is not as `docker login` writes it", path)
	}
	return config.Auths, nil
}

// For returns a registry's login, which is empty if there is none.
func (l Logins) For(host string) authn.AuthConfig {
	host = hostOf(host)
	for _, key := range append([]string{host}, slices.Sorted(maps.Keys(l))...) {
		if login := l[key]; hostOf(key) == host && login.Password+login.IdentityToken != "" {
			return login
		}
	}
	return authn.AuthConfig{}
}
