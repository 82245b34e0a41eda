package console

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"html/template"
	"strings"

	"github.com/valyala/fasthttp"
)

//go:embed assets templates
var embedded embed.FS

var templates = template.Must(template.New("").Funcs(formats).ParseFS(embedded, "templates/*.html"))

// file is one that anyone may have.
type file struct {
	content           []byte
	contentType, etag string
}

var (
	shell  = readFile("shell.html", "text/html; charset=utf-8")
	assets = map[string]file{
		"/assets/console.css": readFile("console.css", "text/css; charset=utf-8"),
		"/assets/console.js":  readFile("console.js", "text/javascript; charset=utf-8"),
		"/assets/icon.svg":    readFile("icon.svg", "image/svg+xml"),
	}
)

func readFile(name, contentType string) file {
	content, err := embedded.ReadFile("assets/" + name)
	if err != nil {
		panic(err)
	}
	return file{content, contentType, fmt.Sprintf(`"%.12x"`, sha256.Sum256(content))}
}

func publicFile(path string) (file, bool) {
	if _, _, isPage := pageAt(strings.TrimPrefix(path, "/")); isPage {
		return shell, true
	}
	asset, found := assets[path]
	return asset, found
}

func (f file) serve(r *request) {
	r.Response.Header.Set(fasthttp.HeaderCacheControl, "no-cache")
	r.Response.Header.Set(fasthttp.HeaderETag, f.etag)
	if string(r.Request.Header.Peek(fasthttp.HeaderIfNoneMatch)) == f.etag {
		r.SetStatusCode(fasthttp.StatusNotModified)
		return
	}
	r.SetContentType(f.contentType)
	r.Response.SetBodyRaw(f.content)
}
