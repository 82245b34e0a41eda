package public

import (
	"encoding/hex"
	"errors"
	"strings"

	"github.com/faas-caravan/faas-caravan/provider/cluster/domains"
)

var (
	errNoRoute   = errors.New("no function has that path")
	errDots      = errors.New("the path has . or .. as a segment")
	errAmbiguous = errors.New("the path has a repeated slash or an escape where it selects a function")
)

// match returns the route with the longest path that is whole segments of the request's, and
// what follows it. A path is refused if tidying it, as a proxy or a function might, would lead elsewhere.
func match(routes []domains.Route, path string) (route domains.Route, rest string, err error) {
	found := longest(routes, path)
	if strings.ContainsAny(path, `%\;`) || strings.Contains(path, "//") || strings.Contains(path, "/.") {
		tidied, err := tidy(path)
		if err != nil {
			return route, "", err
		}
		if longest(routes, tidied) != found {
			return route, "", errAmbiguous
		}
	}
	if found < 0 {
		return route, "", errNoRoute
	}
	return routes[found], path[len(routes[found].Path):], nil
}

func longest(routes []domains.Route, path string) int {
	for i, route := range routes {
		if rest, ok := strings.CutPrefix(path, route.Path); ok && (rest == "" || rest[0] == '/') {
			return i
		}
	}
	return -1
}

// tidy decodes escapes, takes a backslash for a slash, and drops empty segments and each segment's ;parameters.
func tidy(path string) (string, error) {
	var tidied strings.Builder
	for segment := range strings.FieldsFuncSeq(unescape(path), func(c rune) bool { return c == '/' || c == '\\' }) {
		switch segment, _, _ = strings.Cut(segment, ";"); segment {
		case ".", "..":
			return "", errDots
		case "":
		default:
			tidied.WriteString("/" + segment)
		}
	}
	return tidied.String(), nil
}

// unescape leaves a stray % as it is, where url.PathUnescape would give up on the whole path.
func unescape(path string) string {
	decoded := make([]byte, 0, len(path))
	for i := 0; i < len(path); i++ {
		c := [1]byte{path[i]}
		if c[0] == '%' && i+2 < len(path) {
			if _, err := hex.Decode(c[:], []byte(path[i+1:i+3])); err == nil {
				i += 2
			}
		}
		decoded = append(decoded, c[0])
	}
	return string(decoded)
}
