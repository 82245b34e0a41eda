package lines

import (
	"regexp"
	"strings"
)

var urlQuery = regexp.MustCompile(`(https?://[^\s"?]+)\?[^\s"]*`)

// Join puts a platform's text on one line.
func Join(text string) string { return strings.Join(strings.Fields(text), " ") }

// Redact is Join without the queries of URLs: that of a failed pull may hold a blob store's signature.
func Redact(text string) string { return urlQuery.ReplaceAllString(Join(text), "$1") }
