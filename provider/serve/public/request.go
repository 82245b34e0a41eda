package public

import (
	"bytes"
	"strings"
)

// request is where a caller wants to go.
type request struct {
	host, port string
	// target is the path with the query, exactly as they were escaped.
	target []byte
	path   string
}

// parseRequest expects the host of an absolute URI in place of the Host header, as fasthttp gives it.
func parseRequest(host string, target []byte) (r request, ok bool) {
	r.host, r.port = splitHost(host)
	if !bytes.HasPrefix(target, []byte("/")) {
		scheme, rest, _ := bytes.Cut(target, []byte("://"))
		end := bytes.IndexAny(rest, "/?")
		if end < 0 {
			end = len(rest)
		}
		if !bytes.EqualFold(scheme, []byte("http")) && !bytes.EqualFold(scheme, []byte("https")) {
			return r, false
		}
		target = rest[end:]
	}
	path, _, _ := bytes.Cut(target, []byte("?"))
	r.target, r.path = target, string(path)
	return r, !bytes.ContainsFunc(target, func(c rune) bool { return c <= ' ' || c == 0x7f || c == '#' })
}

// splitHost leaves what is no port in the host, which then matches none.
func splitHost(authority string) (host, port string) {
	host, port, _ = strings.Cut(authority, ":")
	if strings.Trim(port, "0123456789") != "" {
		return authority, ""
	}
	// Unlike strings.ToLower, this turns no other script's letter into an ASCII one.
	return strings.Map(func(c rune) rune {
		if 'A' <= c && c <= 'Z' {
			return c + 'a' - 'A'
		}
		return c
	}, strings.TrimSuffix(host, ".")), port
}
