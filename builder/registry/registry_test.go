package registry

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/distribution/reference"

	"github.com/faas-caravan/faas-caravan/internal/must"
)

func TestAllowed(t *testing.T) {
	for _, c := range []struct{ entry, has, lacks string }{
		{"r.example/team/hello", "r.example/team/hello:1", "r.example/team/hello2 r.example/team/hello/a r.example/team"},
		{" HTTPS://R.example/Team/* ", "r.example/team/a r.example/team/a/b", "r.example/team r.example/teams/a r.example:5000/team/a"},
		{"r.example/team/", "r.example/team/a", "r.example/teams/a"},
		{"r.example/team/fn-*", "r.example/team/fn-a", "r.example/team/provider"},
		{"r.example:5000", "r.example:5000/a r.example:5000/a/b", "r.example:50001/a r.example/a"},
		{"r.example", "r.example/a", "r.example.org/a r.example"},
		{"team/*", "team/a docker.io/team/a index.docker.io/team/a", "a r.example/team/a"},
	} {
		allowed := must.Value(ParseAllowed([]string{c.entry}))
		for want, images := range map[bool]string{true: c.has, false: c.lacks} {
			for image := range strings.FieldsSeq(images) {
				if allowed.Has(must.Value(reference.ParseNormalizedNamed(image))) != want {
					t.Errorf("%q has %s: want %v", c.entry, image, want)
				}
			}
		}
	}
	for _, entries := range [][]string{nil, {"*"}, {"r.example*"}, {"r.example/*/a"}, {"r.example/a:1"}} {
		if _, err := ParseAllowed(entries); err == nil || !strings.Contains(err.Error(), "allowed_images") {
			t.Errorf("%q: got %v", entries, err)
		}
	}
}

func TestLogins(t *testing.T) {
	dir := t.TempDir()
	write := func(content string) {
		must.OK(t, os.WriteFile(filepath.Join(dir, "config.json"), []byte(content), 0o600))
	}
	write(`{"auths":{"https://index.docker.io/v1/":{"auth":"aHViOnB3"},"r.example":{},"http://R.example/":{"username":"r","password":"pw"}}}`)
	logins := must.Value(ReadLogins(dir))
	for host, want := range map[string]string{"registry-1.docker.io": "hub", "docker.io": "hub", "r.example": "r", "r.example:5000": ""} {
		if got := logins.For(host).Username; got != want {
			t.Errorf("%s has the login of %q, want %q", host, got, want)
		}
	}
	write(`{"auths":{"r.example":{"auth":"aHVudGVyMg=="}}}`)
	if _, err := ReadLogins(dir); err == nil || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
