package proxy

import (
	"bytes"
	"io"
	"net/http/httputil"
	"strings"
	"testing"

	"github.com/faas-caravan/faas-caravan/internal/must"
	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

func TestParseTarget(t *testing.T) {
	for target, want := range map[string]string{
		"/function/fn":                        "fn ",
		"/function/fn./":                      "fn /",
		"/function/A.B.Prod?x=/y":             "a.b.prod ?x=/y",
		"https://h:1/function/fn/a.b":         "fn /a.b",
		"http://h?/function/fn":               "",
		"/function/":                          "",
		"/function/.prod":                     "",
		"/function/\u212a":                    "",
		"/other/function/fn":                  "",
		pathPrefix + strings.Repeat("x", 128): "",
	} {
		got := ""
		if id, subPath, ok := parseTarget([]byte(target)); ok {
			got = id.String() + " " + string(subPath)
		}
		if got != want {
			t.Errorf("%s gave %q, want %q", target, got, want)
		}
	}
}

func FuzzParseTarget(f *testing.F) {
	for _, seed := range []string{"/function/fn.ns/a?b", "/function/F?", "a://b/function/c..", "://", "/function/\xff"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, target []byte) {
		id, subPath, ok := parseTarget(target)
		if !ok {
			return
		}
		if !bytes.HasSuffix(target, subPath) || len(subPath) > 0 && subPath[0] != '/' && subPath[0] != '?' {
			t.Fatalf("the subPath is %q", subPath)
		}
		name := id.Name + "." + id.Namespace
		if id.Name == "" || id.Namespace == "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_.") != "" {
			t.Fatalf("the name is %q", name)
		}
		if id.Namespace != spec.DefaultNamespace {
			again, _, _ := parseTarget([]byte(pathPrefix + strings.ToUpper(name)))
			equal(t, again, id)
		}
	})
}

func FuzzFrameChunk(f *testing.F) {
	for _, size := range []uint16{0, 1, 15, 16, 4096, 65000} {
		f.Add(size)
	}
	f.Fuzz(func(t *testing.T, size uint16) {
		buffer := bytes.Repeat([]byte("x"), int(size)+chunkPrefix+len("\r\n"+lastChunk))
		body, err := io.ReadAll(httputil.NewChunkedReader(bytes.NewReader(frameChunk(buffer, int(size), true))))
		must.OK(t, err)
		equal(t, string(body), strings.Repeat("x", int(size)))
	})
}
