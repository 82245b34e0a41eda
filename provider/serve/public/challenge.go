package public

import (
	"net/http"
	"net/url"
	"strings"

	"github.com/valyala/fasthttp"
)

const challengePrefix = "/.well-known/acme-challenge/"

// answerChallenge reports whether the request was for a pending challenge, which it has then answered.
func answerChallenge(ctx *fasthttp.RequestCtx, r request, answer func(http.ResponseWriter, *http.Request) bool) bool {
	if !ctx.IsGet() || !strings.HasPrefix(r.path, challengePrefix) {
		return false
	}
	if !answer(plainText{ctx}, &http.Request{Method: http.MethodGet, Host: r.host, URL: &url.URL{Path: r.path}}) {
		return false
	}
	ctx.SetContentType("text/plain")
	finish(ctx)
	return true
}

// plainText is an http.ResponseWriter that keeps no header.
type plainText struct{ *fasthttp.RequestCtx }

func (plainText) Header() http.Header      { return http.Header{} }
func (w plainText) WriteHeader(status int) { w.SetStatusCode(status) }
