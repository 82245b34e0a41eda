package buildkit

import (
	"bytes"
	"cmp"
	"slices"
)

const (
	mask = "***"
	// shortestLine keeps a secret's lines such as "{" from hiding that text everywhere.
	shortestLine = 6
)

// hider holds the texts to hide, the longest first: each secret, and each of its lines.
type hider [][]byte

func newHider(secrets map[string][]byte) hider {
	var h hider
	for _, secret := range secrets {
		if secret = bytes.TrimSpace(secret); len(secret) > 0 {
			h = append(h, secret)
		}
		for line := range bytes.Lines(secret) {
			if line = bytes.TrimSpace(line); len(line) >= shortestLine && len(line) < len(secret) {
				h = append(h, line)
			}
		}
	}
	slices.SortFunc(h, func(a, b []byte) int { return cmp.Compare(len(b), len(a)) })
	return h
}

func (h hider) hide(text string) string {
	hidden, _ := h.scan([]byte(text), false)
	return string(hidden)
}

// hideSoFar is hide for a stream. It returns the end that may be the start of a secret, to be given again with what follows.
func (h hider) hideSoFar(text []byte) (hidden, undecided []byte) { return h.scan(text, true) }

func (h hider) scan(text []byte, more bool) (hidden, undecided []byte) {
next:
	for len(text) > 0 {
		for _, secret := range h {
			if secret[0] != text[0] {
				continue
			}
			if bytes.HasPrefix(text, secret) {
				hidden, text = append(hidden, mask...), text[len(secret):]
				continue next
			}
			if more && bytes.HasPrefix(secret, text) {
				return hidden, text
			}
		}
		hidden, text = append(hidden, text[0]), text[1:]
	}
	return hidden, nil
}
