// Package public answers on the public ports, which serve declared domains and nothing else.
package public

import (
	"bytes"
	"errors"
	"net/http"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/faas-caravan/faas-caravan/provider/calls/proxy"
	"github.com/faas-caravan/faas-caravan/provider/cluster/domains"
)

// writeTimeout is for the answers that no function gives.
const writeTimeout = 10 * time.Second

// Proxies are the addresses whose X-Forwarded headers are believed.
type Proxies []netip.Prefix

// Contains reports whether the address is one of them.
func (p Proxies) Contains(address netip.Addr) bool {
	return slices.ContainsFunc(p, func(proxies netip.Prefix) bool { return proxies.Contains(address) })
}

// Handler finds a request's function by its host and path.
type Handler struct {
	Hosts func() map[string]domains.Host
	// Call makes the call, as any other is made.
	Call    func(*fasthttp.RequestCtx, proxy.Public)
	Trusted Proxies
	// TLSPort, if set, is where plain requests are sent instead.
	TLSPort int
	// Challenge, if set, answers an ACME authority, and reports whether the request was one's.
	Challenge func(http.ResponseWriter, *http.Request) bool
}

// Serve answers one request that came over TLS, or did not.
func (h *Handler) Serve(ctx *fasthttp.RequestCtx, overTLS bool) {
	request, ok := parseRequest(string(ctx.Request.Header.Host()), ctx.Request.Header.RequestURI())
	if !ok {
		refuse(ctx, http.StatusBadRequest, "the request's host or path is not valid")
		return
	}
	host, declared := h.Hosts()[request.host]
	if !declared {
		refuse(ctx, http.StatusNotFound, "not found")
		return
	}
	if h.Challenge != nil && answerChallenge(ctx, request, h.Challenge) {
		return
	}
	peer, _ := netip.AddrFromSlice(ctx.RemoteIP())
	trusted := h.Trusted.Contains(peer.Unmap())
	if h.TLSPort != 0 && !overTLS && (!trusted || !forwardedAsTLS(ctx)) {
		h.redirect(ctx, request)
		return
	}
	switch route, rest, err := match(host.Routes, request.path); {
	case err == nil:
		h.Call(ctx, proxy.Public{
			Function: route.Function, Prefix: route.Path, SubPath: request.target[len(request.path)-len(rest):], TLS: overTLS, Trusted: trusted,
		})
	case errors.Is(err, errNoRoute):
		refuse(ctx, http.StatusNotFound, "not found")
	default:
		refuse(ctx, http.StatusBadRequest, err.Error())
	}
}

func forwardedAsTLS(ctx *fasthttp.RequestCtx) bool {
	first, _, _ := bytes.Cut(ctx.Request.Header.Peek("X-Forwarded-Proto"), []byte(","))
	return strings.EqualFold(strings.TrimSpace(string(first)), "https")
}

// redirect takes a caller who used HTTP's usual port to find TLS on its usual one, however the ports are published.
func (h *Handler) redirect(ctx *fasthttp.RequestCtx, r request) {
	location := "https://" + r.host
	if r.port != "" && r.port != "80" && h.TLSPort != 443 {
		location += ":" + strconv.Itoa(h.TLSPort)
	}
	refuse(ctx, http.StatusPermanentRedirect, "use HTTPS")
	ctx.Response.Header.Set(fasthttp.HeaderLocation, location+string(r.target))
}

func refuse(ctx *fasthttp.RequestCtx, status int, text string) {
	ctx.Error(text+"\n", status)
	finish(ctx)
}

// finish keeps a body that nothing will read from being taken for the next request.
func finish(ctx *fasthttp.RequestCtx) {
	if length := ctx.Request.Header.ContentLength(); length > 0 || length == -1 {
		ctx.SetConnectionClose()
	}
	_ = ctx.SetWriteDeadline(time.Now().Add(writeTimeout))
}
