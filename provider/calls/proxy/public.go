package proxy

import (
	"bytes"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	headerForwardedProto  = "X-Forwarded-Proto"
	headerForwardedPrefix = "X-Forwarded-Prefix"
)

// Public is a call that came to a public port, by one of the function's domains.
type Public struct {
	Function spec.ID
	// Prefix is the domain's path. SubPath, which is empty or starts with / or ?, is what followed it.
	Prefix  string
	SubPath []byte
	TLS     bool
	// Trusted says that the caller is a proxy whose X-Forwarded headers are kept.
	Trusted bool
}

// ServePublic is Serve for a call whose function is known by its domain.
func (p *Proxy) ServePublic(ctx *fasthttp.RequestCtx, public Public) {
	c := newCall(p, ctx)
	// Strangers have no say in which revision answers.
	c.public, c.pinned = &public, false
	c.serve()
}

// drops reports whether a header of the caller's is kept from the function.
func (p *Public) drops(name []byte) bool {
	// The classic watchdog gives a function X_Forwarded_For and X-Forwarded-For under one name.
	var buffer [32]byte
	folded := append(buffer[:0], name[:min(len(name), len(buffer))]...)
	for i, c := range folded {
		if c == '_' {
			folded[i] = '-'
		} else if 'A' <= c && c <= 'Z' {
			folded[i] = c + 'a' - 'A'
		}
	}
	switch string(folded) {
	case "x-forwarded-prefix", "x-caravan-revision":
		return true
	case "forwarded", "x-real-ip":
	default:
		if !bytes.HasPrefix(folded, []byte("x-forwarded-")) {
			return false
		}
	}
	// A proxy replaces only the usual spelling, and passes its own caller's others on.
	return !p.Trusted || bytes.ContainsRune(name, '_')
}

func (p *Public) appendHeaders(out []byte, hasProto bool) []byte {
	switch {
	case hasProto:
	case p.TLS:
		out = appendHeader(out, headerForwardedProto, "https")
	default:
		out = appendHeader(out, headerForwardedProto, "http")
	}
	if p.Prefix != "" {
		out = appendHeader(out, headerForwardedPrefix, p.Prefix)
	}
	return out
}
