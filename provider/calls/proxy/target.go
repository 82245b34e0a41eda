package proxy

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/faas-caravan/faas-caravan/provider/model/spec"
)

const (
	pathPrefix = "/function/"
	// maxNameLength is two DNS labels and the dot between them.
	maxNameLength = 63 + 1 + 63
)

func parseTarget(target []byte) (id spec.ID, subPath []byte, ok bool) {
	id, _, subPath, ok = ParseTarget(target, pathPrefix)
	return id, subPath, ok
}

// ParseTarget splits what follows the prefix in a request's target into the function, its name as it
// is spelt there, and the subPath, which is empty or starts with / or ?, and is left exactly as it was escaped.
func ParseTarget(target []byte, prefix string) (id spec.ID, spelt, subPath []byte, ok bool) {
	if !bytes.HasPrefix(target, []byte("/")) {
		// The host of an absolute URI has no say in where a call goes.
		_, target, _ = bytes.Cut(target, []byte("://"))
		target = target[indexOrEnd(target, "/?"):]
	}
	target, ok = bytes.CutPrefix(target, []byte(prefix))
	end := indexOrEnd(target, "/?")
	if !ok || end > maxNameLength || bytes.ContainsFunc(target[:end], notInName) {
		return spec.ID{}, nil, nil, false
	}
	name, namespace := strings.ToLower(string(target[:end])), ""
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		name, namespace = name[:dot], name[dot+1:]
	}
	return spec.ID{Name: name, Namespace: cmp.Or(namespace, spec.DefaultNamespace)}, target[:end], target[end:], name != ""
}

func indexOrEnd(text []byte, chars string) int {
	if at := bytes.IndexAny(text, chars); at >= 0 {
		return at
	}
	return len(text)
}

func notInName(r rune) bool {
	alphanumeric := 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
	return !alphanumeric && r != '-' && r != '_' && r != '.'
}
