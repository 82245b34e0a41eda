package registry

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// Allowed lists the repositories that may be pushed to, by their full names. One that ends in * is a prefix.
type Allowed []string

// ParseAllowed takes repositories, prefixes of them that end in *, and whole registries.
func ParseAllowed(entries []string) (Allowed, error) {
	var allowed Allowed
	for _, entry := range entries {
		pattern, ok := parsePattern(entry)
		if !ok {
			return nil, fmt.Errorf("allowed_images: %q is not a repository: write it like registry.example.com/team/hello or registry.example.com/team/*, with no tag", entry)
		}
		allowed = append(allowed, pattern)
	}
	if len(allowed) == 0 {
		return nil, errors.New("set allowed_images to the repositories that builds may push to, like registry.example.com/team/*")
	}
	return allowed, nil
}

func parsePattern(entry string) (string, bool) {
	entry = withoutScheme(entry)
	if isRegistry := !strings.Contains(entry, "/") && (strings.ContainsAny(entry, ".:") || entry == "localhost"); isRegistry {
		entry += "/"
	}
	prefix, starred := strings.CutSuffix(entry, "*")
	if starred && !strings.Contains(prefix, "/") {
		return "", false
	}
	// A prefix is completed to a name, so that the engines' own grammar says which registry it means.
	var filler, star string
	if starred || strings.HasSuffix(prefix, "/") {
		filler, star = "x/x", "*"
	}
	named, err := reference.ParseNormalizedNamed(prefix + filler)
	if err != nil || !reference.IsNameOnly(named) {
		return "", false
	}
	return strings.TrimSuffix(named.Name(), filler) + star, true
}

// Has reports whether the image's repository is listed.
func (a Allowed) Has(image reference.Named) bool {
	return slices.ContainsFunc(a, func(pattern string) bool {
		prefix, starred := strings.CutSuffix(pattern, "*")
		return image.Name() == pattern || starred && strings.HasPrefix(image.Name(), prefix)
	})
}

func withoutScheme(address string) string {
	address = strings.ToLower(strings.TrimSpace(address))
	if _, rest, ok := strings.Cut(address, "://"); ok {
		return rest
	}
	return address
}

// hostOf gives every spelling of a registry one name.
func hostOf(address string) string {
	host, _, _ := strings.Cut(withoutScheme(address), "/")
	if host == "index.docker.io" || host == "registry-1.docker.io" {
		return "docker.io"
	}
	return host
}
